"""Uvicorn's HTTP, with bounds on what a client can make it hold before any key is checked."""

import asyncio
import socket
import sys
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lacuna.api import problems

HEAD_BYTES = 64 * 2**10  # of the request line and headers, or of a chunked body's trailers
READ_SECONDS = 20.0  # for a whole head, and then for each piece of the body
WRITE_SECONDS = 60


class BoundedHttp(HttpToolsProtocol):
    _room = HEAD_BYTES
    _unfinished = False  # whether a request has begun, and has not all arrived
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if sys.platform == "linux":  # the kernel then drops a client that stops reading its answer
            connection = transport.get_extra_info("socket")
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, WRITE_SECONDS * 1_000)
        self._wait(READ_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._progress()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not self._room:
                self._refuse(431, f"The address and headers may be at most {HEAD_BYTES // 2**10} KiB.")
                return
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
        if self._unfinished:
            self._wait(READ_SECONDS)
        elif not self._answering:  # uvicorn starts its own timer only as a response ends
            self._wait(self.timeout_keep_alive)

    def on_message_begin(self) -> None:
        self._unfinished = True
        self._progress()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._room = HEAD_BYTES
        self._progress()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = HEAD_BYTES
        if self._answering:  # the rest of a body that was refused earns no more time
            self._progress()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unfinished = False
        self._progress()
        super().on_message_complete()

    @property
    def _answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def _progress(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _wait(self, seconds: float) -> None:
        self._timer = self._timer or self.loop.call_later(seconds, self._time_out)

    def _time_out(self) -> None:
        self._timer = None
        if self.flow.read_paused:  # it is the server that is slow
            self._wait(READ_SECONDS)
        elif self._unfinished:
            self._refuse(408, f"The request did not arrive within {READ_SECONDS:g} s.")
        else:
            self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if not answered:
            response = problems.problem(status, detail, {"Connection": "close"})
            head = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode()]
            head += [b": ".join(header) for header in response.raw_headers]
            self.transport.write(b"\r\n".join([*head, b"", response.body]))
        self.transport.close()
