"""Failures that a user can act on. Each message is shown as it stands."""

from typing import Any


class LacunaError(Exception):
    """The base of every expected failure."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the message, since some subclasses are made from its parts."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class Unauthorized(LacunaError):
    """The key or token is missing, wrong or out of date."""


class Forbidden(LacunaError):
    """The key or token may not do this."""


class Invalid(LacunaError):
    """The input is wrong; the message names the field or line."""


class TooLarge(Invalid):
    """The input is past a stated limit."""


class NotFound(LacunaError):
    """No such item, user, job or version."""


class NoSuch(NotFound):
    def __init__(self, kind: str, id_: str | int) -> None:
        super().__init__(f"There is no {kind} {id_!r}.")


class Conflict(LacunaError):
    """The request does not suit the present state."""


class NotTrained(Conflict):
    """The request needs a model that has not been trained."""

    def __init__(self, model: str) -> None:
        super().__init__(
            f"No {model} is trained yet. Run `lacuna train {model}`, "
            f'or POST /admin/retrain with {{"model": "{model}"}}.'
        )


class Expired(LacunaError):
    """A cursor's ranking is gone."""


class Busy(LacunaError):
    """Too much work is waiting; try again shortly."""


class Unavailable(LacunaError):
    """Something that Lacuna depends on cannot be reached."""


class Corrupt(LacunaError):
    """A stored model is damaged, or is not a usable model."""


class JobFailed(LacunaError):
    """A job that was waited for failed, or was cancelled."""
