"""What each part of the first stage earns: nDCG@10 and recall without it.

The variants after the second also go without the recurrent encoder, which takes most of the time.
Those that drop a term keep the whole model's settings, and fit the weights of the terms again.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array

from benchmarks import datasets
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.model import Recommender, bias_terms
from lacuna_workers.evaluation import splits
from lacuna_workers.evaluation.metrics import model_lists
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender import factors, first_stage, fitted, tuning
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.embeddings import cache_of
from lacuna_workers.training.recommender.links import fit_links
from lacuna_workers.training.recommender.texts import Texts

SPLITS = {
    "p1": lambda data, rng: splits.per_user(data, 1, rng),
    "p5": lambda data, rng: splits.per_user(data, 5, rng),
    "dense": lambda data, rng: splits.per_user(data, 0.8, rng),
    "cold": lambda data, rng: splits.cold_items(data, 0.8, rng),
}
ONE_FIT = RecommenderConfig(tuning_seconds=1e-3)


def no_links(strengths, side=0):
    return csr_array((strengths.shape[1],) * 2, dtype=np.float32)


def only_bias_terms(*kept: int):
    def terms(likes, vectors):
        return bias_terms(likes, vectors) * np.isin(range(3), kept)

    return [patch.object(module, "bias_terms", terms) for module in (fitted, tuning)]


def variants(split: Split, cache: Artifact | None) -> Iterator[tuple[str, Artifact]]:
    data, validation, links = split.train, splits.validation(split.train), {}

    def links_once(strengths, side):
        if strengths.nnz not in links:
            links[strengths.nnz] = fit_links(strengths, side)
        return links[strengths.nnz]

    def trained(config, *patches, network=False):
        with ExitStack() as stack:
            for change in (patch.object(first_stage, "fit_links", links_once), *patches):
                stack.enter_context(change)
            first = first_stage.FirstStage(data, config, 0, Monitor(), cache)
            first.tune(validation)
            return (
                first.linked(first.fit_with_network(Monitor()), first.fit_links(data))
                if network
                else first.fit(data)
            )

    whole = trained(RecommenderConfig(), network=True)
    cache, settings = cache_of(whole), tuning.Hyperparameters(**whole.manifest["settings"])
    yield "whole model", whole
    tuned = (
        patch.object(tuning.Hyperparameters, "untuned", lambda _: settings),
        patch.object(tuning, "STEPS", ()),
    )
    changes = {
        "recurrent encoder": [],
        "neighbours in prior": [patch.object(Texts, "prior", lambda texts, _: texts.topics)],
        "text links": [patch.object(Texts, "links", no_links(split.train.strengths))],
        "EASE links": [patch.object(first_stage, "fit_links", no_links)],
        "popularity": only_bias_terms(2),
        "length": only_bias_terms(0, 1),
        "damped confidences": [patch.object(factors, "DAMPING", (0, 0))],
    }
    for name, patches in changes.items():
        yield f"no {name}", trained(ONE_FIT, *tuned, *patches)
    yield "no pretrained encoder", trained(RecommenderConfig(encoder=None))
    yield "no tuning", trained(RecommenderConfig(tuning_seconds=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=datasets.SETS)
    parser.add_argument("splits", nargs="+", choices=SPLITS)
    options = parser.parse_args()
    data, cache = datasets.SETS[options.name](options.data), None
    for kind in options.splits:
        split = SPLITS[kind](data, np.random.default_rng(0))
        print(f"{kind:28} nDCG@10  recall@100  recall@300")
        for name, model in variants(split, cache):
            lists, cache = model_lists(Recommender(model), split, 300), cache or cache_of(model)
            figures = [lists.ndcg(10).mean(), lists.recall(100).mean(), lists.recall(300).mean()]
            print(f"{name:24}" + "".join(f"{figure:12.4f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
