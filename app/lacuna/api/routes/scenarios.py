"""Scenarios."""

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, PathId
from lacuna.engine import scenarios
from lacuna_client.types.lists import ListOptions
from lacuna_client.types.scenarios import Scenarios

router = Router(prefix="/admin/scenarios", tags=["Scenarios"])


@router.get("", response_model_exclude_unset=True)
def list_scenarios(engine: EngineDep) -> Scenarios:
    """Every scenario, by name."""
    return scenarios.list_scenarios(engine)


@router.put("/{name:id}", response_model_exclude_unset=True)
def put_scenario(engine: EngineDep, name: PathId, options: ListOptions) -> ListOptions:
    """Save list options under a name. A request that names it can narrow them, and cannot widen them."""
    return scenarios.put_scenario(engine, name, options)


@router.get("/{name:id}", response_model_exclude_unset=True)
def get_scenario(engine: EngineDep, name: PathId) -> ListOptions:
    """The options as they were saved."""
    return scenarios.get_scenario(engine, name)


@router.delete("/{name:id}", status_code=204)
def delete_scenario(engine: EngineDep, name: PathId) -> None:
    """A list that names it then answers 404."""
    scenarios.delete_scenario(engine, name)
