"""What every request passes through, as one ASGI layer: key, size limit, request id, metrics and log."""

import re
import time
from random import Random
from urllib.parse import unquote

import structlog
from fastapi.exceptions import RequestValidationError
from starlette.convertors import Convertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lacuna.api import browser, metrics, problems
from lacuna.engine import Engine, tokens
from lacuna.keys import Keyring, Role
from lacuna_client import limits
from lacuna_client.errors import Forbidden, LacunaError, Unauthorized

SLOW_SECONDS = 1.0

_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
_OPEN = re.compile(r"/(|healthz|readyz|docs|docs/static/.*|openapi\.json|dashboard/.*)")
_QUERIES = frozenset(["/recommendations", "/impute", "/titles/generate", "/titles/fill"])
_BULK_READS = re.compile(r"/users|/feedback|/impute/table/.*|/items/[^/]+/audience")
_UPLOAD_LIMITS = {"/admin/import": limits.FILE_BYTES, "/impute/table": limits.TABLE_BYTES}
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")

log = structlog.get_logger()


class IdConvertor(Convertor[str]):
    """Routes match the path as it was sent, so that an id may hold a slash, as %2F."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return value


register_url_convertor("id", IdConvertor())


def role_needed(method: str, path: str) -> Role:
    if path.startswith("/admin"):
        return Role.ADMIN
    if method in ("GET", "HEAD"):
        return Role.NONE if _OPEN.fullmatch(path) else Role.API if _BULK_READS.fullmatch(path) else Role.READ
    return Role.READ if path in _QUERIES else Role.API


class Middleware:
    def __init__(self, app: ASGIApp, engine: Engine, keyring: Keyring, root: str) -> None:
        self._app, self._keyring, self._root = app, keyring, root
        self._browsers = browser.Browsers(app, engine, keyring)
        self._random = Random()  # serial ids would tell a stranger how busy the shop is

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = time.perf_counter(), 0
        path = scope["raw_path"].decode("latin-1")
        if self._root and path.startswith(f"{self._root}/"):  # a proxy may or may not have taken it off
            path = path.removeprefix(self._root)
        scope["path"] = path
        method, headers = scope["method"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = b"%x" % self._random.getrandbits(63)

        async def reply(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
                if status == 202 and self._root:
                    added = MutableHeaders(scope=message)
                    if "location" in added:
                        added["location"] = self._root + added["location"]
            await send(message)

        try:
            claims = self._admit(role_needed(method, path), headers.get(b"authorization", b""))
            if method != "GET":
                most = browser.BODY_BYTES if claims else _UPLOAD_LIMITS.get(path, limits.BODY_BYTES)
                receive = _limited(receive, headers, most)
                if path not in _UPLOAD_LIMITS:  # `curl -d` calls JSON a form. No cookie makes that unsafe.
                    scope["headers"] = [*(headers | {b"content-type": b"application/json"}).items()]
            await (
                self._browsers(claims, scope, receive, reply) if claims else self._app(scope, receive, reply)
            )
        except ClientDisconnect:
            status = 499
        except Exception as error:
            if not isinstance(error, LacunaError | HTTPException | RequestValidationError):
                log.exception("request failed", request_id=request_id.decode())
            if not status:
                await problems.render(error)(scope, receive, reply)

        seconds = time.perf_counter() - start
        route = getattr(scope.get("route"), "path_format", "unmatched")  # a template: no id is ever a label
        metrics.requests(method if method in _METHODS else "other", route, status).observe(seconds)
        if status >= 400 or seconds > SLOW_SECONDS or (method != "GET" and path not in _QUERIES):
            log.info(
                "request",
                method=method,
                route=route,
                status=status,
                seconds=round(seconds, 6),
                request_id=request_id.decode(),
            )

    def _admit(self, needed: Role, authorization: bytes) -> tokens.Claims | None:
        """Returns a token's claims, or nothing for a key that suffices."""
        scheme, _, key = authorization.partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        role = self._keyring.role(key)
        if role >= needed:
            return None
        if role:
            raise Forbidden(f"This needs the {needed.name.lower()} key.")
        if key.count(b".") == 2:
            return tokens.verify(key, self._keyring.signing_key)
        raise Unauthorized("Send a key in the header Authorization: Bearer KEY. `lacuna keys` prints them.")


def _limited(receive: Receive, headers: dict[bytes, bytes], limit: int) -> Receive:
    """Refuse a body by its stated length or, if it states none, as soon as it runs over."""
    size = 0

    def check(length: int) -> None:
        if length > limit:
            most = f"{limit // 2**20:,} MiB" if limit >= 2**20 else f"{limit // 2**10} KiB"
            raise HTTPException(413, f"The body may be at most {most}.", {"Connection": "close"})

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        check(size := size + len(message.get("body", b"")))
        return message

    check(int(headers.get(b"content-length", 0)))
    return counting
