"""Reports and experiments."""

from typing import Annotated

from fastapi import Query

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, PathId
from lacuna.engine import measuring
from lacuna_client.types.measuring import (
    Adoption,
    Experiment,
    ExperimentResult,
    Experiments,
    Report,
    ReportQuery,
)

router = Router(prefix="/admin", tags=["Measuring"])


@router.get("/reports")
def report(engine: EngineDep, query: Annotated[ReportQuery, Query()]) -> Report:
    """Lists served, and the clicks, conversions and value credited to them, by day, scenario and variant."""
    return measuring.report(engine, query)


@router.get("/experiments", response_model_exclude_unset=True)
def list_experiments(engine: EngineDep) -> Experiments:
    return measuring.list_experiments(engine)


@router.put("/experiments/{name:id}")
def put_experiment(engine: EngineDep, name: PathId, body: Experiment) -> ExperimentResult:
    """Split a scenario's users among variants. Changing the variants starts the experiment afresh."""
    return measuring.put_experiment(engine, name, body)


@router.get("/experiments/{name:id}")
def get_experiment(engine: EngineDep, name: PathId) -> ExperimentResult:
    """Each variant's figures and lift, and the verdict. Look as often as you like."""
    return measuring.get_experiment(engine, name)


@router.post("/experiments/{name:id}/adopt")
def adopt_variant(engine: EngineDep, name: PathId, body: Adoption = Adoption()) -> ExperimentResult:  # noqa: B008 (frozen)
    """Make the winner, or the variant named, the scenario, and end the experiment."""
    return measuring.adopt_variant(engine, name, body)


@router.delete("/experiments/{name:id}", status_code=204)
def delete_experiment(engine: EngineDep, name: PathId) -> None:
    """Stop the experiment, and leave the scenario as it is."""
    measuring.delete_experiment(engine, name)
