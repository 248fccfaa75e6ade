"""Ratings for pairs."""

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep
from lacuna.engine import ratings
from lacuna_client.types.ratings import ImputedRatings, ImputeQuery

router = Router(tags=["Imputation"])


@router.post("/impute", response_model=ImputedRatings)
def impute(engine: EngineDep, query: ImputeQuery) -> object:
    """A rating for each pair, with an 80% interval and its source."""
    return ratings.impute(engine, query)
