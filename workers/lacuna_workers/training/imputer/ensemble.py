"""Joining the parts: blend the members on their held-out predictions, and fold all into one product."""

from collections.abc import Iterator, Sequence

import numpy as np

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna_workers.training.imputer import intervals
from lacuna_workers.training.imputer.lowrank import LowRank, counts, population, truncated_sum
from lacuna_workers.training.imputer.presets import Plan
from lacuna_workers.training.imputer.scores import Reals, blend_weights, errors, rmse
from lacuna_workers.training.imputer.splits import fold_numbers
from lacuna_workers.training.monitor import Monitor


def join(ratings: Ratings, plan: Plan, parts: Sequence[Artifact], monitor: Monitor) -> Artifact:
    """The artifact that `Imputer` serves. `parts` are in the order of their indices."""
    values = ratings.values
    folds = fold_numbers(values.nnz, plan.folds, plan.seed)
    held = np.concatenate([np.flatnonzero(folds == index) for index in range(plan.parts)])
    users, items = (numbers[held].astype(np.int32) for numbers in values.tocoo().coords)
    truth = np.clip(values.data[held].astype(np.float64), *ratings.scale)

    def on_scale(standard: Reals) -> Reals:
        return np.clip(plan.mean + plan.deviation * standard.astype(np.float64), *ratings.scale)

    def pooled(name: str) -> Floats:
        return np.concatenate([part.arrays[name] for part in parts])

    predictions = np.stack([pooled(f"{member}/held_out") for member in plan.members])
    weights = blend_weights(predictions, ((truth - plan.mean) / plan.deviation).astype(np.float32))
    estimates = on_scale(weights @ predictions)

    def terms() -> Iterator[LowRank]:
        for index, part in enumerate(parts):
            monitor.report("Joining", index / len(parts))
            for member, weight in zip(plan.members, weights, strict=True):
                yield LowRank.restore(part.part(member)).times(weight / len(parts))

    blend = truncated_sum(terms(), plan.rank, values)
    average_user, user_root = population(blend.left)
    blend = LowRank(np.vstack([blend.left, average_user]), np.vstack([blend.right, blend.right.mean(0)]))

    error, unknown = truth - estimates, np.full_like(users, -1)
    per_user, per_item = counts(values)
    user_spread, by_user = intervals.spreads((error / plan.deviation) ** 2, users, per_user)
    item_spread, by_item = intervals.spreads((error / plan.deviation / by_user) ** 2, items, per_item)
    margins = intervals.margins(estimates, error / (by_user * by_item))
    noise = max(rmse(estimates, truth), 0.01 * plan.deviation)
    without_user = rmse(on_scale(blend.at(unknown, items)), truth) / noise
    without_item = rmse(on_scale(blend.at(users, unknown)), truth) / noise

    manifest = {
        "plan": plan.model_dump(),
        "scale": list(map(float, ratings.scale)),
        "noise": noise / plan.deviation,
        "metrics": errors(estimates, truth),
        "baseline": errors(on_scale(pooled("baseline")), truth),
        "members": {
            member: {"weight": float(weight), "rmse": rmse(on_scale(prediction), truth)}
            for member, weight, prediction in zip(plan.members, weights, predictions, strict=True)
        },
    }
    arrays: dict[str, Reals] = {
        "user_factors": blend.left,
        "item_factors": blend.right,
        "user_root": user_root,
        "user_spread": intervals.with_unknown(user_spread, without_user),
        "item_spread": intervals.with_unknown(item_spread, without_item),
        "margins": margins,
    }
    return (
        Artifact(manifest, arrays).nest("users", ratings.users.artifact).nest("items", ratings.items.artifact)
    )
