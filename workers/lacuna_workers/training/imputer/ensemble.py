"""Joining the parts: blend the members on their held-out predictions, and fold all into one product."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.model import Reals
from lacuna_workers.training.imputer import intervals, sessions, side
from lacuna_workers.training.imputer.lowrank import Counts, LowRank, counts, population, truncated_sum
from lacuna_workers.training.imputer.presets import Plan
from lacuna_workers.training.imputer.scores import blend_weights, errors, rmse, shrunk_weights
from lacuna_workers.training.imputer.splits import fold_numbers
from lacuna_workers.training.monitor import Monitor


class HeldOut(NamedTuple):
    """The ratings that the parts held out, one part's after another."""

    users: Numbers
    items: Numbers
    truth: Reals
    plan: Plan
    scale: Scale

    def on_scale(self, standard: Reals) -> Reals:
        return np.clip(self.plan.mean + self.plan.deviation * standard.astype(np.float64), *self.scale)

    def squares(self, product: LowRank) -> Reals:
        """Its squared error at each."""
        return np.square(self.on_scale(product.at(self.users, self.items)) - self.truth)


def join(ratings: Ratings, plan: Plan, parts: Sequence[Artifact], monitor: Monitor) -> Artifact:
    """The artifact that `Imputer` serves. `parts` are in the order of their indices."""
    values = ratings.values
    folds = fold_numbers(values.nnz, plan.folds, plan.seed)
    at = np.concatenate([np.flatnonzero(folds == index) for index in range(plan.parts)])
    users, items = (numbers[at].astype(np.int32) for numbers in values.tocoo().coords)
    truth = np.clip(values.data[at].astype(np.float64), *ratings.scale)
    held = HeldOut(users, items, truth, plan, ratings.scale)

    def pooled(member: str) -> Floats:
        return np.concatenate([part.arrays[f"{member}/held_out"] for part in parts])

    predictions = np.stack(list(map(pooled, plan.members)))
    weigh = shrunk_weights if plan.members[-1] == "baseline" else blend_weights
    weights = weigh(predictions, ((truth - plan.mean) / plan.deviation).astype(np.float32))
    estimates = held.on_scale(weights @ predictions)

    def terms(part: Artifact, blind: bool = False) -> Iterator[LowRank]:
        for member, weight in zip(plan.members, weights, strict=True):
            own = part.part(member)
            yield LowRank.restore(own.part("blind") if blind else own).times(weight)

    def all_terms() -> Iterator[LowRank]:
        for index, part in enumerate(parts):
            monitor.report("Joining", index / len(parts))
            yield from (term.times(1 / len(parts)) for term in terms(part))

    blend = truncated_sum(all_terms(), plan.rank, values)
    noise = max(rmse(estimates, truth), 0.01 * plan.deviation)
    artifact = _served(blend, counts(values), held, estimates, noise)
    artifact.manifest |= {
        "plan": plan.model_dump(),
        "scale": list(map(float, ratings.scale)),
        "noise": noise / plan.deviation,
        "metrics": errors(estimates, truth),
        "baseline": errors(held.on_scale(pooled("baseline")), truth),
        "members": {
            member: {"weight": float(weight), "rmse": rmse(held.on_scale(prediction), truth)}
            for member, weight, prediction in zip(plan.members, weights, predictions, strict=True)
        },
    }
    if plan.evidence:
        for name, prior in _priors(ratings, blend, held, noise):
            artifact.nest(name, prior)
    if plan.evidence and ratings.timestamps is not None:
        monitor.report("Sessions", 0.95)
        blind = (
            (folds == index, truncated_sum(terms(part, blind=True), plan.rank, values))
            for index, part in enumerate(parts)
        )
        if fitted := sessions.fit(plan.standardised(ratings), ratings.timestamps, blind):
            artifact.nest("sessions", fitted)
    return artifact.nest("users", ratings.users.artifact).nest("items", ratings.items.artifact)


def _served(blend: LowRank, sizes: Counts, held: HeldOut, estimates: Reals, noise: float) -> Artifact:
    """The factors with a last row for the average user and item, and the intervals."""
    (average_user, user_root), (average_item, item_root) = map(population, blend)
    error, deviation = held.truth - estimates, held.plan.deviation
    user_spread, by_user = intervals.spreads((error / deviation) ** 2, held.users, sizes[0])
    item_spread, by_item = intervals.spreads((error / deviation / by_user) ** 2, held.items, sizes[1])
    without_user = held.squares(blend._replace(left=np.tile(average_user, (len(blend.left), 1))))
    without_item = held.squares(blend._replace(right=np.tile(average_item, (len(blend.right), 1))))
    arrays: dict[str, Reals] = {
        "user_factors": np.vstack([blend.left, average_user]),
        "item_factors": np.vstack([blend.right, average_item]),
        "user_root": user_root,
        "item_root": item_root,
        "user_spread": intervals.with_unknown(user_spread, np.sqrt(without_user.mean()) / noise),
        "item_spread": intervals.with_unknown(item_spread, np.sqrt(without_item.mean()) / noise),
        "margins": intervals.margins(estimates, error / (by_user * by_item)),
    }
    return Artifact(arrays=arrays)


def _priors(ratings: Ratings, blend: LowRank, held: HeldOut, noise: float) -> Iterator[tuple[str, Artifact]]:
    """For items with no rating from their texts, and for users with none from their other events."""

    def fitted(bags: side.Bags, own: int, squares: Callable[[Floats], Reals]) -> Artifact:
        prior, blind = side.fit_prior(
            bags, blend[own], counts(ratings.values)[own], lambda f: squares(f).mean()
        )
        prior.manifest["spread"] = max(float(np.sqrt(squares(blind).mean())) / noise, 1.0)
        return prior

    if ratings.terms is not None and (texts := side.texts_of(ratings.terms)):
        prior = fitted(texts[0], 1, lambda right: held.squares(blend._replace(right=right)))
        yield "texts", prior.nest("terms", texts[1].artifact)
    if ratings.unrated is not None:
        bags = side.events_of(side.met(ratings.values, ratings.unrated))
        yield "events", fitted(bags, 0, lambda left: held.squares(blend._replace(left=left)))
