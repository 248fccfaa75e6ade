"""The cells of a state's large indexes, each tuned on the queries that it will be asked."""

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.retrieval import clusters
from lacuna.models.retrieval.packing import Trial, like_rows, pack_cells, sample
from lacuna.serving.state.current import State
from lacuna.serving.state.logs import LATEST


def cells_of(state: State) -> Artifact:
    """The worker has put the items that it knew into cells. Later ones join those. Users get their own."""
    packed, vectors, users = Artifact(), state.vectors, state.users
    if not (model := state.models.recommender):
        return packed

    def placed(name: str, rows: Floats) -> Numbers:
        return clusters.cluster(rows, model.artifact.arrays.get(f"cells/{name}"))

    def personal(user: int) -> Trial:
        history = users.history(user)
        items, strengths = history.items[:LATEST], history.strengths[:LATEST]
        query = model.user_query(factors[items], strengths)
        return Trial(query.vector, model.offsets(items, query.link_weights, vectors.bias), items)

    factors, embeddings = (
        of.rows[: len(state.items.ids)] for of in (vectors.by_factors, vectors.by_embedding)
    )
    user_vectors = users.by_vector.rows[: len(users.ids)]
    if len(factors) >= clusters.LARGE:
        trials = list(map(personal, sample(users.placed.mask).tolist())), like_rows(factors)
        packed.nest(
            "factors", pack_cells(vectors.by_factors, placed("factors", factors), vectors.bias, *trials)
        )
        cells = placed("embeddings", embeddings)
        packed.nest("embeddings", pack_cells(vectors.by_embedding, cells, None, like_rows(embeddings)))
    if len(user_vectors) >= clusters.LARGE:
        trials = like_rows(factors), like_rows(user_vectors)
        packed.nest("users", pack_cells(users.by_vector, placed("users", user_vectors), None, *trials))
    return packed
