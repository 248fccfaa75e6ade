"""Ratings, titles, the models' versions, and the state of the service."""

from collections.abc import Iterable
from types import NoneType
from typing import TypedDict, Unpack

from lacuna_client.batches import Row, Rows, bodies, is_frame, rows_of
from lacuna_client.calls import AnyId, Caller, checked, operation
from lacuna_client.types.admin import (
    Comparison,
    Model,
    Readiness,
    Rollback,
    Status,
    Version,
    Versions,
    VersionsQuery,
)
from lacuna_client.types.ratings import ImputedRatings, ImputeQuery, Pair
from lacuna_client.types.titles import FillQuery, GenerateQuery, Titles


class Subject(TypedDict, total=False):
    """What a title is for, and how many candidates to give."""

    item_id: AnyId
    description: str
    item_ids: Iterable[AnyId]
    user_id: AnyId
    n: int


class Models(Caller):
    @operation
    async def impute(self, pairs: Rows, *, ratings: Rows = ()) -> ImputedRatings:
        """A rating for each pair, in order. `ratings` describe the pairs' one user, and are not stored."""
        rows = map(_pair, rows_of(pairs)) if is_frame(pairs) else rows_of(pairs)
        first, *others = [
            await self._call(ImputedRatings, "POST /impute", request=body)
            for body in bodies(ImputeQuery, "pairs", rows, ratings=[*rows_of(ratings)])
        ]
        first.ratings += [rating for answer in others for rating in answer.ratings]
        return first

    @operation
    async def generate_titles(
        self, *, sample: bool = False, seed: int = 0, **subject: Unpack[Subject]
    ) -> Titles:
        """Titles for an item or a draft, or a name for a set of items or for a user's shelf."""
        request = checked(GenerateQuery, sample=sample, seed=seed, **subject)
        return await self._call(Titles, "POST /titles/generate", request=request)

    @operation
    async def fill_title(self, title: str, **subject: Unpack[Subject]) -> Titles:
        """Completions of a title in which each lone _ is a blank."""
        request = checked(FillQuery, title=title, **subject)
        return await self._call(Titles, "POST /titles/fill", request=request)

    @operation
    async def versions(self, model: Model | None = None) -> list[Version]:
        """Newest first."""
        query = checked(VersionsQuery, model=model)
        return (await self._call(Versions, "GET /admin/models", request=query)).versions

    @operation
    async def get_version(self, version_id: int) -> Version:
        return await self._call(Version, "GET /admin/models/{}", version_id)

    @operation
    async def compare_versions(self, version_id: int, other_id: int) -> Comparison:
        return await self._call(Comparison, "GET /admin/models/{}/compare/{}", version_id, other_id)

    @operation
    async def activate(self, version_id: int) -> Version:
        return await self._call(Version, "POST /admin/models/{}/activate", version_id)

    @operation
    async def roll_back(self, model: Model = "recommender", *, to: int | None = None) -> Version:
        """Activate the version before the active one. With `to`, refuse unless that is the one."""
        request = checked(Rollback, model=model, to=to)
        return await self._call(Version, "POST /admin/models/rollback", request=request)

    @operation
    async def status(self) -> Status:
        return await self._call(Status, "GET /admin/status")

    @operation
    async def readiness(self) -> Readiness:
        return await self._call(Readiness, "GET /readyz")

    @operation
    async def ping(self) -> None:
        """Returns if the process answers."""
        await self._call(NoneType, "GET /healthz")

    @operation
    async def metrics(self) -> str:
        """A server's metrics, in Prometheus's text format."""
        return (await self._call(bytes, "GET /metrics")).decode()


def _pair(row: Row) -> Row:
    """A frame of held-out ratings can be given as it is."""
    return {name: value for name, value in row.items() if name in Pair.__annotations__}
