"""One definition of each method for the blocking client, the async client and the library.

A method is written as a coroutine that awaits `_call` and `_sleep`. In a `Blocking` class those two do
their work without suspending, so the coroutine runs to its end in one step and needs no event loop.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from functools import cache, wraps
from pathlib import Path
from types import MethodType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, get_origin, overload

from pydantic import BaseModel, ValidationError, create_model

from lacuna_client import problems
from lacuna_client.errors import Invalid
from lacuna_client.types.fields import Id

P = ParamSpec("P")
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

AnyId = str | int  # an integer means its decimal string

_Path = create_model("Path", id=(Id, ...))


class Call(NamedTuple):
    route: str  # as in "GET /items/{}", with a {} for each id
    ids: tuple[str | int, ...]
    request: BaseModel | bytes | None  # bytes are JSON that has been checked
    upload: Path | None


class Caller(ABC):
    async def _call(
        self,
        answer: type[T],
        route: str,
        *ids: str | int,
        request: BaseModel | bytes | None = None,
        upload: Path | None = None,
    ) -> T:
        return await self._answer(answer, Call(route, ids, request, upload))

    @abstractmethod
    async def _answer(self, answer: type[T], call: Call) -> T: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...


class Blocking(Caller):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Awaiting(Caller):
    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class _Method:
    def __init__(self, awaiting: Callable[..., Any], finish: Callable[[Any], Any]) -> None:
        self._awaiting = awaiting
        self._blocking = wraps(awaiting)(lambda *args, **kwargs: finish(awaiting(*args, **kwargs)))

    def __get__(self, caller: Any, owner: type) -> Any:
        function = self._awaiting if issubclass(owner, Awaiting) else self._blocking
        return function if caller is None else MethodType(function, caller)


class operation(_Method, Generic[P, T]):
    """A coroutine method that blocks in a `Blocking` class."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        super().__init__(method, _run)

    @overload
    def __get__(self, caller: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, caller: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, caller: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return super().__get__(caller, owner)


class listing(_Method, Generic[P, T]):
    """An async generator method that is a plain iterator in a `Blocking` class."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> None:
        super().__init__(method, _iterate)

    @overload
    def __get__(self, caller: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, caller: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, caller: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, caller: Any, owner: type) -> Any:
        return super().__get__(caller, owner)


def checked(model: type[M], /, **fields: Any) -> M:
    """A request, refused here as the server would refuse it. None leaves a field at its default."""
    given = {name: plain(value) for name, value in fields.items() if value is not None}
    for name in given.keys() & _collections(model):
        if isinstance(given[name], str):  # one tag, say, and not its letters
            given[name] = [given[name]]
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(error) from None


@cache
def _collections(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if get_origin(field.annotation) is tuple}


def checked_id(given: AnyId) -> str:
    return str(checked(_Path, id=given).id)  # type: ignore[attr-defined]


def invalid(error: ValidationError, first_row: int = 0) -> Invalid:
    """`first_row` is where a batch begins among all the rows, so that a message names the caller's row."""
    faults = []
    for one in error.errors(include_url=False, include_input=False):
        location = [*one["loc"]]
        if location[1:] and isinstance(location[1], int):
            location[1] += first_row
        faults.append(problems.fault(location, one))
    return Invalid(problems.summary(faults))


def plain(value: Any) -> Any:
    """NumPy's scalars and arrays, a frame's column and an iterator, as Python's own values and lists."""
    if type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list | tuple | Iterator):
        return [plain(one) for one in value]
    if isinstance(value, dict):
        return {key: plain(one) for key, one in value.items()}
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else value


def _run(steps: Awaitable[T]) -> T:
    try:
        next(steps.__await__())
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking method awaited something that suspends.")


def _iterate(values: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield _run(anext(values))
        except StopAsyncIteration:
            return
