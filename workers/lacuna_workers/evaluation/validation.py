"""What every training measures, for its version's figures and for its promotion."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import Mask, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.trends import Trends
from lacuna_workers.evaluation.baselines import RECENT, beside_baselines, plain_lists
from lacuna_workers.evaluation.metrics import chance, model_lists
from lacuna_workers.evaluation.splits import Split, cell_hashes

DEPTH = 100
JUDGED_ONE_IN, SCORED_USERS = 5, 2_000
UNVALIDATED = Artifact({"figures": {}}, {"keys": np.zeros(0, np.uint64), "gains": np.zeros(0)})


def judged_users(data: Interactions) -> Mask:
    """Those from whose held-out events no ranker learns."""
    judged: Mask = fingerprints(data.users) % JUDGED_ONE_IN == 0
    return judged


def validate(model: Recommender, split: Split, ease: csr_array | None = None) -> Artifact:
    """The figures and the gains of a model that has not seen the split's hidden events."""
    trends = Trends.of(split.train.log, len(split.train.items))
    validation = gains_of(model, split, trends)
    if split.repeats.nnz:
        validation.nest("repeats", gains_of(model, split.of_repeats(), trends))
    figures = beside_baselines(model, _fair(model, split), [10, DEPTH], ease, trends)
    validation.manifest["figures"] = {
        method: {metric: figure.model_dump() for metric, figure in metrics.items()}
        for method, metrics in figures.items()
    }
    return validation


def gains_of(model: Recommender, split: Split, trends: Trends | None = None) -> Artifact:
    """Each user's nDCG on the whole catalogue, beside a baseline's and chance's, and a key to their likes."""
    split, trends = _fair(model, split), trends or Trends.of(split.train.log, len(split.train.items))
    hidden = split.test[split.users]
    keys = np.add.reduceat(cell_hashes(split.train, split.test), hidden.indptr[:-1])
    arrays = {
        "keys": keys,
        "gains": model_lists(model, split, DEPTH, trends).ndcg(DEPTH),
        "popular": plain_lists(split, DEPTH, trends).ndcg(DEPTH),
        "chance": chance(split, DEPTH),
    }
    return Artifact({"in_time": split.in_time}, arrays)


def headline(version: Artifact) -> dict[str, Any]:
    """A version's figures, and from them its own means and those of the better kind of popularity."""
    figures = version.manifest["validation"]["figures"]
    popular = max(
        "popular", RECENT, key=lambda name: figures.get(name, {}).get("ndcg@10", {}).get("mean", -1)
    )
    methods = {"metrics": "model", "baseline": popular}
    return {"figures": figures} | {
        name: {metric: figure["mean"] for metric, figure in figures.get(method, {}).items()}
        for name, method in methods.items()
    }


def _fair(model: Recommender, split: Split) -> Split:
    """The users to score: not those from whose hidden events the model's ranker has learned."""
    if model.artifact.manifest.get("ranker", {}).get("networks"):
        split = split.among(judged_users(split.train))
    return split.at_most(SCORED_USERS)
