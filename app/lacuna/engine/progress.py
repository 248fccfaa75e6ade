"""How a long use case tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, float], object]  # of a stage's name, and the fraction of the whole that is done


def unwatched(stage: str, fraction: float) -> None:
    pass
