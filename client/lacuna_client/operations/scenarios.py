"""Scenarios, and what is built on them: experiments, reports and tokens."""

from collections.abc import Iterable, Mapping
from datetime import date
from types import NoneType
from typing import Any, Unpack

from lacuna_client.calls import AnyId, Caller, checked, checked_id, operation
from lacuna_client.operations.lists import Options
from lacuna_client.types import scenarios
from lacuna_client.types.lists import ListOptions
from lacuna_client.types.measuring import (
    Adoption,
    Experiment,
    ExperimentResult,
    Experiments,
    Metric,
    Report,
    ReportQuery,
    Run,
    Variant,
)
from lacuna_client.types.tokens import Token, TokenRequest


class Scenarios(Caller):
    @operation
    async def put_scenario(self, name: str, **options: Unpack[Options]) -> ListOptions:
        """Save a list's options under a name, in place of any that it had."""
        request = checked(ListOptions, **options)
        return await self._call(ListOptions, "PUT /admin/scenarios/{}", checked_id(name), request=request)

    @operation
    async def get_scenario(self, name: str) -> ListOptions:
        return await self._call(ListOptions, "GET /admin/scenarios/{}", checked_id(name))

    @operation
    async def delete_scenario(self, name: str) -> None:
        await self._call(NoneType, "DELETE /admin/scenarios/{}", checked_id(name))

    @operation
    async def scenarios(self) -> dict[str, ListOptions]:
        return (await self._call(scenarios.Scenarios, "GET /admin/scenarios")).scenarios

    @operation
    async def put_experiment(
        self,
        name: str,
        *,
        scenario: str,
        variants: Mapping[str, Variant | Mapping[str, Any]],
        metric: Metric | None = None,
        detect: float | None = None,
    ) -> ExperimentResult:
        """Split a scenario's users among variants, of which the first is the control."""
        request = checked(Experiment, scenario=scenario, variants=variants, metric=metric, detect=detect)
        return await self._call(
            ExperimentResult, "PUT /admin/experiments/{}", checked_id(name), request=request
        )

    @operation
    async def get_experiment(self, name: str) -> ExperimentResult:
        """Each variant's figures and lift, and the verdict."""
        return await self._call(ExperimentResult, "GET /admin/experiments/{}", checked_id(name))

    @operation
    async def adopt_variant(self, name: str, variant: str | None = None) -> ExperimentResult:
        """Make the winner, or the variant named, the scenario, and end the experiment."""
        route, request = "POST /admin/experiments/{}/adopt", checked(Adoption, variant=variant)
        return await self._call(ExperimentResult, route, checked_id(name), request=request)

    @operation
    async def delete_experiment(self, name: str) -> None:
        await self._call(NoneType, "DELETE /admin/experiments/{}", checked_id(name))

    @operation
    async def experiments(self) -> dict[str, Run]:
        return (await self._call(Experiments, "GET /admin/experiments")).experiments

    @operation
    async def report(
        self, *, scenario: str | None = None, since: date | str | None = None, until: date | str | None = None
    ) -> Report:
        """Lists, clicks, conversions and value, by day, scenario and variant."""
        query = checked(ReportQuery, scenario=scenario, since=since, until=until)
        return await self._call(Report, "GET /admin/reports", request=query)

    @operation
    async def create_token(
        self, user_id: AnyId, *, scenarios: Iterable[str] = (), seconds: int | None = None
    ) -> Token:
        """For a browser: it reads this user's lists through these scenarios, and posts their events."""
        request = checked(TokenRequest, user_id=user_id, scenarios=scenarios, seconds=seconds)
        return await self._call(Token, "POST /tokens", request=request)
