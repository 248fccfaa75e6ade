"""All that a token may do. Its holder is a stranger, so whatever is not allowed here by name is refused."""

import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lacuna.api import bodies
from lacuna.engine import Engine, tokens
from lacuna.engine.tokens import Claims
from lacuna.keys import Keyring
from lacuna_client.errors import Forbidden, Invalid, TooLarge
from lacuna_client.types.events import FeedbackBatch, FeedbackIn

BODY_BYTES = 2**16  # also all that a page may send as it closes
MOST_ITEMS = 100  # in one list, or in one post of events
BURST, PER_SECOND = 200, 10  # lists and events, for each user in each process
REMEMBERED_USERS = 100_000
MOST_DELAY = timedelta(hours=1)  # of an event; any other timestamp becomes its time of arrival

Json = dict[str, Any]

_OWN_LIST = re.compile(r"/users/([^/]+)/(recommendations|again)")
_OPTIONS = ("scenario", "m", "cursor")  # any other could loosen the scenario, or probe an attribute
# An event's or an order's id could be another user's, and amounts would let one visitor outweigh the rest.
_FIELDS = ("user_id", "item_id", "kind", "rating", "timestamp", "recommendation_id")


def is_for_tokens(method: str, path: str) -> bool:
    return bool(_OWN_LIST.fullmatch(path)) if method == "GET" else (method, path) == ("POST", "/feedback")


class Browsers:
    """Passes a token's request on to the ordinary routes, rewritten to hold only what was checked."""

    def __init__(self, app: ASGIApp, engine: Engine, keyring: Keyring) -> None:
        self._app, self._engine, self._keyring, self._limit = app, engine, keyring, _RateLimit()

    async def __call__(self, claims: Claims, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_for_tokens(scope["method"], scope["path"]):
            raise Forbidden("A token only reads its user's lists and posts its user's events.")
        self._limit.admit(claims.sub)
        await (self._post_events if scope["method"] == "POST" else self._list)(claims, scope, receive, send)

    async def _list(self, claims: Claims, scope: Scope, receive: Receive, send: Send) -> None:
        options, key = _own_list(claims, scope["path"], scope["query_string"]), self._keyring.signing_key
        if cursor := options.get("cursor"):
            options["cursor"] = tokens.unseal(cursor, key)

        def sealed(page: Json) -> Json:
            return page | {"next_cursor": page["next_cursor"] and tokens.seal(page["next_cursor"], key)}

        scope["query_string"] = urlencode(options).encode()
        await self._pass_on(scope, receive, send, sealed)

    async def _post_events(self, claims: Claims, scope: Scope, receive: Receive, send: Send) -> None:
        events = bodies.parse(FeedbackBatch, await Request(scope, receive).body()).feedback
        if len(events) > MOST_ITEMS:
            raise TooLarge(f"A token may post at most {MOST_ITEMS} events at once.")
        state, now = self._engine.live.state, datetime.now(UTC)
        for event in events:
            _check_event(claims, event, state.feedback_weights.scale or (1, 5))
        self._limit.charge(claims.sub, max(len(events) - 1, 0))
        # An unknown id would become an item, in everyone's lists. A hidden one would show its neighbours.
        kept = [
            _timely(event, now)
            for event in events
            if (number := state.items.ids.number(event.item_id)) >= 0 and state.items.visible[number]
        ]
        body = FeedbackBatch(feedback=kept).model_dump_json(exclude_none=True).encode()
        scope["query_string"] = b""
        # The true count would tell which ids exist.
        await self._pass_on(scope, bodies.replaying(body), send, lambda _: {"received": len(events)})

    async def _pass_on(
        self, scope: Scope, receive: Receive, send: Send, edit: Callable[[Json], Json]
    ) -> None:
        """The route's answer, edited if it is a success. These routes send their body in one piece."""
        succeeded = False

        async def reply(message: Message) -> None:
            nonlocal succeeded
            if succeeded:
                body = orjson.dumps(edit(orjson.loads(message["body"])))
                await Response(body, media_type="application/json")(scope, receive, send)
            elif not (succeeded := message.get("status") == 200):
                await send(message)

        await self._app(scope, receive, reply)


def _own_list(claims: Claims, path: str, query_string: bytes) -> dict[str, str]:
    """The options, if the token may ask for this list with them."""
    if unquote(path.split("/")[2]) != claims.sub:
        raise Forbidden("The token is for another user.")
    options = dict(parse_qsl(query_string.decode("latin-1"), keep_blank_values=True))
    if options.keys() - _OPTIONS:
        raise Forbidden(
            f"With a token, the only options are {', '.join(_OPTIONS)}. Save others in the scenario."
        )
    if not options.get("scenario") or options["scenario"] not in claims.scenarios:
        raise Forbidden("Give one of the token's scenarios, as ?scenario=NAME.")
    if not (re.fullmatch(r"[0-9]{1,3}", m := options.get("m", "1")) and int(m) <= MOST_ITEMS):
        raise Invalid(f"m: with a token, give a whole number up to {MOST_ITEMS}.")
    return options


def _check_event(claims: Claims, event: FeedbackIn, scale: tuple[float, float]) -> None:
    if event.user_id != claims.sub:
        raise Forbidden("The token is for another user.")
    if more := event.model_dump(exclude_none=True).keys() - _FIELDS:
        raise Forbidden(f"A token may not set {min(more)}. Post such events from your server.")
    if event.rating is not None and not scale[0] <= event.rating <= scale[1]:
        raise Invalid("rating: with a token, give one from {:g} to {:g}.".format(*scale))


def _timely(event: FeedbackIn, now: datetime) -> FeedbackIn:
    """An item is as old as its first event, so one visitor's wrong date would age it for everyone."""
    recent = event.timestamp and now - MOST_DELAY <= event.timestamp <= now
    return event if recent else event.model_copy(update={"timestamp": None})


class _RateLimit:
    """A leaky bucket for each user, kept as the time when it will be empty. Only the event loop uses it."""

    def __init__(self) -> None:
        self._empty_at: OrderedDict[str, float] = OrderedDict()

    def admit(self, user_id: str) -> None:
        now = time.monotonic()
        if (wait := self._empty_at.get(user_id, now) - now - (BURST - 1) / PER_SECOND) > 0:
            raise HTTPException(429, "This user is sending too much.", {"Retry-After": str(math.ceil(wait))})
        self.charge(user_id, 1)

    def charge(self, user_id: str, amount: int) -> None:
        """A batch may overfill the bucket, and the next request then waits longer."""
        now = time.monotonic()
        self._empty_at[user_id] = max(self._empty_at.get(user_id, now), now) + amount / PER_SECOND
        self._empty_at.move_to_end(user_id)
        if len(self._empty_at) > REMEMBERED_USERS:
            self._empty_at.popitem(last=False)
