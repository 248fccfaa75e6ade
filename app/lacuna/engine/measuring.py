"""Reports and experiments."""

import math
import secrets
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection

from lacuna.engine import Engine
from lacuna.engine.scenarios import defining
from lacuna.measuring import sequential
from lacuna.measuring.arms import Split
from lacuna.rules import scenarios
from lacuna.store import credits, definitions, measuring
from lacuna.store.credits import Credit
from lacuna.store.measuring import EXPERIMENT
from lacuna_client.errors import Conflict, Invalid, NoSuch
from lacuna_client.types.lists import ListOptions
from lacuna_client.types.measuring import (
    Adoption,
    Experiment,
    ExperimentResult,
    Experiments,
    Figures,
    Lift,
    Metric,
    PerUser,
    Report,
    ReportQuery,
    ReportRow,
    Run,
    Variant,
    VariantResult,
)

REPORTED_DAYS = 30

_WEIGHTS: dict[Metric, Credit] = {
    "actions": Credit(clicks=1, conversions=1),
    "clicks": Credit(clicks=1),
    "conversions": Credit(conversions=1),
    "value": Credit(value=1),
}


def report(engine: Engine, request: ReportQuery) -> Report:
    until = request.until or datetime.now(UTC).date()
    since = request.since or date.fromordinal(max(until.toordinal() - REPORTED_DAYS, 1))
    only = {"scenario": request.scenario} if request.scenario else {}
    engine.meter.flush()
    with engine.db.read() as connection:
        counts = measuring.read_lists(connection, since, until, **only)
        lists = credits.Lists(since, until, {count.arm for count in counts})
        credited = credits.by_day_and_arm(connection, lists) if counts else {}
    rows = [
        ReportRow(day=count.day, **count._asdict(), **credited.get(count.start, Credit())._asdict())
        for count in counts
    ]
    rows.sort(key=lambda row: (row.day, row.scenario or "", row.experiment or "", row.variant or ""))
    return Report(
        rows=rows, **{name: sum(getattr(row, name) for row in rows) for name in Figures.model_fields}
    )


def put_experiment(engine: Engine, name: str, request: Experiment) -> ExperimentResult:
    """Other variants, shares or another scenario start it afresh, with users split anew."""
    engine.live.require_current()
    state, given = engine.live.state, _body(request)
    with engine.db.read() as connection:
        scenario = _scenario(connection, request.scenario)
    for key, variant in request.variants.items():
        try:
            with state.lock:
                scenarios.check(ListOptions.model_validate(scenario | _options(variant)), state.items.rules)
        except Invalid as error:
            raise Invalid(f"variants.{key}: {error}") from error

    with defining(engine) as connection:
        runs = _runs(connection)
        for other, run in runs.items():
            if other != name and run.scenario == request.scenario and not run.ended_at:
                raise Conflict(
                    f"The experiment {other!r} is running on this scenario. End or delete it first."
                )
        old = runs.get(name)
        if old and not old.ended_at and _design(old) == _design(request):
            run = Run(**given, seed=old.seed, started_at=old.started_at)
        else:
            run = Run(**given, seed=secrets.randbits(52), started_at=datetime.now(UTC))
        definitions.save(connection, EXPERIMENT, name, _body(run))
    return get_experiment(engine, name)


def get_experiment(engine: Engine, name: str) -> ExperimentResult:
    engine.meter.flush()
    with engine.db.read() as connection:
        run = _run(connection, name)
        arms = [arm.code for arm in Split(name, run).arms]
        # A day earlier, for the clock of another machine.
        since = max(run.started_at.date() - timedelta(1), measuring.first_day_kept(engine.db.settings))
        lists, acted = Counter[str | None](), defaultdict(list)
        for count in measuring.read_lists(connection, since, date.max, seed=run.seed):
            lists[count.variant] += count.lists
        for arm, credit in credits.by_user(connection, credits.Lists(since, date.max, arms)):
            acted[arm].append(credit)
        exposed = measuring.count_users(connection, run.seed)

    tables = [np.reshape(acted[arm], (-1, len(Credit._fields))).astype(float) for arm in arms]
    # A click can be stored before the process that served its list has written its counts.
    users = [max(exposed.get(arm, 0), len(acted[arm])) for arm in arms]
    samples = [
        sequential.Sample(n, table @ _WEIGHTS[run.metric]) for n, table in zip(users, tables, strict=True)
    ]
    found = sequential.analyse(samples, [variant.share for variant in run.variants.values()], run.detect)
    variants = {
        key: _result(variant, users[at], Credit(*tables[at].sum(axis=0)), lists[key], found.ratios[at])
        for at, (key, variant) in enumerate(run.variants.items())
    }
    return ExperimentResult(
        **run.model_dump(exclude={"variants", "seed"}),
        name=name,
        variants=variants,
        verdict=None if found.winner is None else [*variants][found.winner],
        users_needed=found.users_needed,
        split_mismatch=found.split_mismatch,
    )


def list_experiments(engine: Engine) -> Experiments:
    with engine.db.read() as connection:
        return Experiments(experiments=_runs(connection))


def adopt_variant(engine: Engine, name: str, request: Adoption) -> ExperimentResult:
    """Make a variant the scenario, and end the experiment. Its figures stay."""
    result = get_experiment(engine, name)
    if not (key := request.variant or result.adopted or result.verdict):
        raise Conflict("There is no verdict yet. To adopt a variant anyway, name it.")
    with defining(engine) as connection:
        run = _run(connection, name)
        if key not in run.variants:
            raise Invalid(f"variant: the experiment has {', '.join(run.variants)}.")
        if run.started_at != result.started_at:
            raise Conflict("The experiment has just been replaced.")
        if run.adopted not in (None, key):
            raise Conflict(f"The experiment has ended, and {run.adopted!r} was adopted.")
        if not run.adopted:
            scenario = _scenario(connection, run.scenario) | _options(run.variants[key])
            run = run.model_copy(update={"adopted": key, "ended_at": datetime.now(UTC)})
            definitions.save(connection, scenarios.KIND, run.scenario, scenario)
            definitions.save(connection, EXPERIMENT, name, _body(run))
    return result.model_copy(update={"adopted": key, "ended_at": run.ended_at})


def delete_experiment(engine: Engine, name: str) -> None:
    """The scenario goes on as it is, and reports keep the variants' rows."""
    with defining(engine) as connection:
        seed = _run(connection, name).seed
        definitions.remove(connection, EXPERIMENT, name)
    with engine.db.write_aside() as connection:
        measuring.forget_run(connection, seed)


def _result(
    variant: Variant, users: int, sums: Credit, lists: int, ratio: sequential.Ratio | None
) -> VariantResult:
    totals: dict[str, Any] = {"lists": lists, **sums._asdict()}
    lift = None
    if ratio:
        high = ratio.high - 1 if math.isfinite(ratio.high) else None
        lift = Lift(estimate=ratio.estimate - 1, low=ratio.low - 1, high=high)
    per_user = PerUser(**{name: total / max(users, 1) for name, total in totals.items()})
    return VariantResult(
        **totals, share=variant.share, options=_options(variant), users=users, per_user=per_user, lift=lift
    )


def _body(model: Experiment | Variant) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_unset=True)


def _options(variant: Variant) -> dict[str, Any]:
    return {name: value for name, value in _body(variant).items() if name != "share"}


def _design(experiment: Experiment) -> object:
    return experiment.scenario, [(key, _body(variant)) for key, variant in experiment.variants.items()]


def _scenario(connection: Connection, name: str) -> dict[str, Any]:
    if (body := definitions.read(connection, scenarios.KIND).get(name)) is None:
        raise Invalid(f"scenario: there is no scenario {name!r}. Save it first, if only as {{}}.")
    return body


def _runs(connection: Connection) -> dict[str, Run]:
    return {name: Run.model_validate(body) for name, body in definitions.read(connection, EXPERIMENT).items()}


def _run(connection: Connection, name: str) -> Run:
    if (body := definitions.read(connection, EXPERIMENT).get(name)) is None:
        raise NoSuch(EXPERIMENT, name)
    return Run.model_validate(body)
