"""The two HTTP clients."""

import asyncio
import random
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel

from lacuna_client import problems
from lacuna_client.calls import Awaiting, Blocking, Call
from lacuna_client.errors import TooLarge, Unavailable
from lacuna_client.operations import Operations
from lacuna_client.types.lists import ListOptions

T = TypeVar("T")

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.2, 60
CHUNK_BYTES = 2**20
URL_LENGTH = 60_000  # httpx refuses little more

# Sending these twice does no harm, so they are sent again even if the first may have arrived.
_REPEATABLE = (
    "GET",
    "PUT",
    "PATCH",
    "POST /items",
    "POST /feedback",
    "POST /recommendations",
    "POST /impute",
)


class _Http(Operations):
    def __init__(self, http: httpx.Client | httpx.AsyncClient, url: str, key: str, retries: int) -> None:
        self._url, self._retries = url.rstrip("/"), retries
        self._headers, self._extensions = http.headers.copy(), {"timeout": http.timeout.as_dict()}
        self._headers["Authorization"] = f"Bearer {key}"

    def _request(self, method: str, url: str, body: bytes | BinaryIO | AsyncIterator[bytes]) -> httpx.Request:
        """Made here, since httpx's own merging of defaults costs as much as all that this client adds."""
        return httpx.Request(
            method, url, headers=self._headers, content=body or None, extensions=self._extensions
        )

    @abstractmethod
    async def _send(self, method: str, url: str, body: bytes | BinaryIO) -> httpx.Response: ...

    async def _answer(self, answer: type[T], call: Call) -> T:
        route, ids, request, upload = call
        method, path = route.split()
        url, body = self._url + path.format(*map(_segment, ids)), b""
        if isinstance(request, bytes):
            body = request
        elif request and (upload or method in ("GET", "DELETE")):
            if len(url := url + _query(request)) > URL_LENGTH:
                raise TooLarge("These options are too long for a URL. Save them as a scenario.")
        elif request:
            body = request.model_dump_json(exclude_unset=True, by_alias=True).encode()

        content = await self._persist(
            method, url, upload or body, method in _REPEATABLE or route in _REPEATABLE
        )
        if issubclass(answer, BaseModel):
            return answer.model_validate_json(content)
        return content if answer is bytes else None  # type: ignore[return-value]

    async def _persist(self, method: str, url: str, body: bytes | Path, repeatable: bool) -> bytes:
        for attempt in count():
            wait, last = FIRST_WAIT_SECONDS * 2**attempt, attempt >= self._retries
            try:
                with body.open("rb") if isinstance(body, Path) else nullcontext(body) as content:
                    response = await self._send(method, url, content)
            except httpx.TransportError as error:
                if last or not (repeatable or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)):
                    raise Unavailable(f"Lacuna cannot be reached: {error!r}") from error
            else:
                if response.is_success:
                    break
                status, wait = response.status_code, _retry_after(response, wait)
                passing = status in (429, 503) or (repeatable and status in (502, 504))
                if last or not passing or wait > LONGEST_WAIT_SECONDS:
                    raise problems.error_of(status, response.content)
            # Clients that were refused together should not all come back together.
            await self._sleep(min(wait, LONGEST_WAIT_SECONDS) * random.uniform(1, 1.25))
        return response.content


class Client(Blocking, _Http):
    """Lacuna at `url`. Threads may share one client. Other options, such as `verify`, are httpx's."""

    def __init__(
        self, url: str, key: str, *, timeout: float | None = 60, retries: int = 5, **options: Any
    ) -> None:
        self._http = httpx.Client(timeout=timeout, **options)
        super().__init__(self._http, url, key, retries)

    def close(self) -> None:
        self._http.close()

    async def _send(self, method: str, url: str, body: bytes | BinaryIO) -> httpx.Response:
        return self._http.send(self._request(method, url, body))


class AsyncClient(Awaiting, _Http):
    """`Client` for asyncio: await each method, or loop over it with `async for`."""

    def __init__(
        self, url: str, key: str, *, timeout: float | None = 60, retries: int = 5, **options: Any
    ) -> None:
        self._http = httpx.AsyncClient(timeout=timeout, **options)
        super().__init__(self._http, url, key, retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(self, method: str, url: str, body: bytes | BinaryIO) -> httpx.Response:
        content = body if isinstance(body, bytes) else _chunks(body)
        return await self._http.send(self._request(method, url, content))


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk


def _segment(id_: str | int) -> str:
    return quote(str(id_), safe="").replace(".", "%2E")  # or the id ".." would climb the path


def _query(request: BaseModel) -> str:
    if isinstance(request, ListOptions):
        query = urlencode([*request.to_query()])
    else:
        query = urlencode(request.model_dump(mode="json", exclude_unset=True, exclude_none=True), doseq=True)
    return query and f"?{query}"


def _retry_after(response: httpx.Response, otherwise: float) -> float:
    """The header holds seconds or a date."""
    header = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return (
            int(header)
            if header.isdigit()
            else max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
        )
    return otherwise
