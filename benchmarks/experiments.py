"""Simulated experiments with heavy-tailed users, looked at every day.

python -m benchmarks.experiments
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lacuna.measuring.sequential import Analysis, Sample, analyse

PLANNING_DAY = 5  # whose `users_needed` is taken as the prediction


class Site(NamedTuple):
    """Users act on the day that they come, and on later days less and less."""

    arrivals: int = 600  # new users a day
    rate: float = 0.1  # of a user's actions on their first day
    loyalty: float = 0.6  # each day's rate, over the day before's
    tail: float = 1.5  # the Pareto index of users' keenness. Under 2, its variance is infinite.
    prices: bool = False  # whether each action has a log-normal value
    shares: Sequence[float] = (0.5, 0.5)


def looks(site: Site, lift: float, days: int, rng: np.random.Generator) -> Iterator[tuple[int, Analysis]]:
    """Each day's users and analysis. The last variant has the lift."""
    everyone = site.arrivals * days
    variants = rng.choice(len(site.shares), everyone, p=site.shares)
    keenness = (1 + rng.pareto(site.tail, everyone)) * (site.tail - 1) / site.tail
    rates = site.rate * keenness * np.where(variants == len(site.shares) - 1, 1 + lift, 1)
    # A user's actions over all time, each with its day, are the same as a Poisson count for every day.
    actors = np.repeat(np.arange(everyone), rng.poisson(rates / (1 - site.loyalty)))
    when = actors // site.arrivals + rng.geometric(1 - site.loyalty, len(actors)) - 1
    worth = rng.lognormal(3, 1, len(actors)) if site.prices else np.ones(len(actors))
    active, actors = np.unique(actors, return_inverse=True)
    users = np.zeros(len(site.shares), int)
    for day in range(days):
        users += np.bincount(variants[day * site.arrivals : (day + 1) * site.arrivals], minlength=len(users))
        totals = np.bincount(actors, worth * (when <= day), len(active))
        samples = [Sample(n, totals[(variants[active] == at) & (totals > 0)]) for at, n in enumerate(users)]
        yield users.sum(), analyse(samples, site.shares, detect=0.2)


def names_a_winner(site: Site, days: int, rng: np.random.Generator) -> bool:
    return any(found.winner is not None for _, found in looks(site, 0, days, rng))


def finds_the_lift(site: Site, rng: np.random.Generator) -> bool:
    """Whether a true lift of 20% wins by the size that was predicted."""
    predicted = np.inf
    for day, (users, found) in enumerate(looks(site, 0.2, 200, rng), 1):
        if users > predicted:
            return False
        if found.winner is not None:
            return found.winner == len(site.shares) - 1
        if day == PLANNING_DAY:
            predicted = users + found.users_needed
    return False


SITES = {
    "clicks": Site(),
    "money": Site(arrivals=1_000, prices=True),
    "loyal users": Site(arrivals=200, rate=0.03, loyalty=0.97),
    "90/10 split": Site(arrivals=1_500, shares=(0.9, 0.1)),
    "three variants": Site(arrivals=900, shares=(1 / 3,) * 3),
}

if __name__ == "__main__":
    for name, site in SITES.items():
        runs, rng = 500 if name == "clicks" else 100, np.random.default_rng(0)
        wrong = np.mean([names_a_winner(site, 60, rng) for _ in range(runs)])
        found = np.mean([finds_the_lift(site, rng) for _ in range(runs)])
        print(
            f"{name:16}A/A names a winner: {wrong:5.1%}   a lift of 20% is found in time: {found:.0%}",
            flush=True,
        )
