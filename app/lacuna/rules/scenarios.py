"""A saved scenario joined with a request, which can narrow it and never widen it."""

from typing import Any, Generic, NamedTuple, TypeVar

from lacuna.rules.evaluator import Evaluator, Rule
from lacuna.rules.expressions import compile_boost, compile_filter
from lacuna_client.types.lists import ListOptions

KIND = "scenario"  # of saved definition

Query = TypeVar("Query", bound=ListOptions)


class Merged(NamedTuple, Generic[Query]):
    """Expressions stay apart, each with its own values, so that none can change what another means."""

    query: Query  # for every option but `filter`, `boost`, `params` and `tag`
    filters: tuple[Rule, ...]  # all must hold
    boosts: tuple[Rule, ...]  # their factors multiply
    tag_sets: tuple[tuple[str, ...], ...]  # an item needs a tag of each


def merge(scenario: ListOptions | None, query: Query) -> Merged[Query]:
    params = scenario.params | query.params if scenario else query.params
    filters: tuple[Rule, ...] = (Rule(query.filter, params),) if query.filter else ()
    boosts: tuple[Rule, ...] = (Rule(query.boost, params),) if query.boost else ()
    tag_sets: tuple[tuple[str, ...], ...] = (query.tag,) if query.tag else ()
    if scenario is None:
        return Merged(query, filters, boosts, tag_sets)
    if scenario.filter:
        filters += (Rule(scenario.filter, params, saved=True),)
        if (fixed := query.params | scenario.params) != params:  # it must hold for the saved values too
            filters += (Rule(scenario.filter, fixed, saved=True),)
    if scenario.boost:
        boosts += (Rule(scenario.boost, params, saved=True),)
    if scenario.tag:
        tag_sets += (scenario.tag,)
    options = _options(scenario, query)
    return Merged(query.model_copy(update=options) if options else query, filters, boosts, tag_sets)


def check(scenario: ListOptions, evaluator: Evaluator) -> None:
    """Refuse options that no request could make work."""
    filters = compile_filter(scenario.filter) if scenario.filter else ()
    for term in (*filters, compile_boost(scenario.boost)) if scenario.boost else filters:
        evaluator.check(term, scenario.params)
    for name in scenario.max_per:
        evaluator.check_groups(name)


def _options(scenario: ListOptions, query: ListOptions) -> dict[str, Any]:
    """The options in which the scenario changes the request."""
    saved = scenario.model_fields_set
    asked = {name for name in query.model_fields_set if getattr(query, name) is not None}
    options = {name: getattr(scenario, name) for name in saved - asked - {"filter", "boost", "params", "tag"}}
    for name in saved & asked & {"all_tags", "not_tag", "exclude"}:
        options[name] = getattr(scenario, name) + getattr(query, name)
    if scenario.max_per and query.max_per:
        tighter = {name: min(most, query.max_per.get(name, most)) for name, most in scenario.max_per.items()}
        options["max_per"] = query.max_per | tighter
    if scenario.pin and "pin" in asked:
        items, places = {pin.item_id for pin in scenario.pin}, {pin.position for pin in scenario.pin}
        free = (pin for pin in query.pin if pin.item_id not in items and pin.position not in places)
        options["pin"] = (*scenario.pin, *free)
    if not scenario.keep_seen and saved & {"keep_seen", "seen_kinds"}:
        kinds = options.get("seen_kinds", query.seen_kinds)  # with none named, every kind leaves an item out
        options["keep_seen"] = False
        options["seen_kinds"] = scenario.seen_kinds + kinds if kinds and scenario.seen_kinds else ()
    return options
