"""What each piece of the imputer earns: test RMSE on MovieLens-100K's u1 split.

Every variant has the paper's ML-100K settings and the first fold alone, unless its name says otherwise.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks import imputer_data
from lacuna.models.artifact import Artifact
from lacuna.models.imputer.model import Imputer
from lacuna_workers.training.imputer import Plan, join, plan, train_part
from lacuna_workers.training.imputer.scores import rmse
from lacuna_workers.training.monitor import Monitor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    training, test = imputer_data.split(parser.parse_args().data, "ml-100k")
    ratings = imputer_data.ratings(training)
    users = ratings.users.numbers(map(str, test["user_id"]))
    items = ratings.items.numbers(map(str, test["item_id"]))

    def train(planned: Plan) -> list[Artifact]:
        return [train_part(ratings, planned, index, Monitor()) for index in range(planned.parts)]

    def show(name: str, planned: Plan, parts: Sequence[Artifact], members: Sequence[str] = ()) -> None:
        planned = planned.model_copy(update={"parts": len(parts)} | ({"members": members} if members else {}))
        estimates = Imputer(join(ratings, planned, parts, Monitor())).predict(users, items)
        print(f"{name:40}{rmse(estimates.rating, test['rating'].to_numpy()):.4f}", flush=True)

    paper = plan(ratings, "paper", seed=0).model_copy(update={"parts": 1})
    parts = train(paper)
    show("Ae²I", paper, parts)
    for branch in "row", "column":
        show(f"its {branch} branch", paper, parts, [branch])
    for name, change in {"no cross loss": {"cross": 0}, "L2": {"regulariser": "l2"}}.items():
        stages = [stage.model_copy(update=change) for stage in paper.network.stages]
        varied = paper.model_copy(update={"network": paper.network.model_copy(update={"stages": stages})})
        show(name, varied, train(varied))

    default = plan(ratings, "default", seed=0)
    parts = train(default)
    show("default: the stack", default, parts)
    show("default: the stack, one fold", default, parts[:1])
    show("default: its Ae²I", default, parts, ["row", "column"])
    show("default: its factor model", default, parts, ["factors"])


if __name__ == "__main__":
    main()
