"""The stored items and events, as the recommender learns from them."""

from sqlalchemy import Connection

from lacuna.models.feedback import FeedbackWeights
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna.store.database import Database
from lacuna.store.datasets import configured_weights, read_events, read_items
from lacuna_client.errors import Invalid


def load_interactions(db: Database) -> Interactions:
    with db.read() as connection:
        return read_interactions(connection, configured_weights(db.settings))[0]


def read_interactions(
    connection: Connection, weights: FeedbackWeights
) -> tuple[Interactions, FeedbackWeights]:
    """The recommender's data, and `weights` with the rating scale settled."""
    items = read_items(connection)
    if not items:
        raise Invalid("There is no data to train on. Import items or feedback first.")
    item_ids = [item.item_id for item in items]
    user_ids, log, weights = read_events(connection, item_ids, weights)
    catalogue = Catalogue(
        [item.title for item in items], [item.description for item in items], [item.tags for item in items]
    )
    return Interactions(Vocabulary.of(user_ids), Vocabulary.of(item_ids), catalogue, log), weights
