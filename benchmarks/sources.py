"""What each source earns the ranker: nDCG@10 on the end of a dated log, with the source's features silenced.

    python -m benchmarks.sources FOLDER [--holdouts visit event parting basket]

FOLDER holds items.csv and feedback.csv. The candidates stay the same in every row, and the networks are
trained again for each. They are scored on a quarter of the users, whom they do not learn from.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.peers import likes_in
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.features import NAMES
from lacuna.models.recommender.model import Recommender
from lacuna_workers.evaluation.splits import validation
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender import dataset
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.first_stage import FirstStage
from lacuna_workers.training.recommender.likeness import fit_akin, fit_text
from lacuna_workers.training.recommender.second_stage import dcg, ndcg
from lacuna_workers.training.recommender.sequence import fit_sequence
from lacuna_workers.training.recommender.sources import SOURCES
from lacuna_workers.training.recommender.trainer import HOLDOUT_OF, Trainer

SILENCED = {
    "everything": (),
    "without the first stage": ("factors", "first_stage"),
    "without what follows": ("follows", "precedes"),
    "without what goes together": ("together",),
    "without text": ("similar", "text"),
    "without trends and peers": ("trends", "peers"),
    "without eras": ("era",),
    "without own repeats": ("own",),
    "without the sequence network": ("sequence",),
}


def dataset_of(data: Interactions) -> dataset.Dataset:
    hidden = validation(data).hidden
    first, kept = FirstStage(data, RecommenderConfig(), 0, Monitor()), data.only(~hidden)
    model = first.fit(kept).nest("source_text", fit_text(first.embeddings, data.catalogue.titles))
    model.nest("source_akin", fit_akin(model.arrays["factors"]))
    for name, fit in SOURCES.items():
        model.nest(f"source_{name}", fit(kept.log, len(data.items)))
    model.nest("sequence", fit_sequence(kept.log, model.arrays["factors"], 0, lambda _: None))
    judged = np.random.default_rng(0).random(len(data.users)) < 0.25
    with patch.object(dataset, "MOST_CASES", 5_000):
        return dataset.gather(data.log, hidden, Recommender(model), judged, 0, lambda _: None)


def ablate(gathered: dataset.Dataset, kind: str) -> None:
    trainer, cases = Trainer({kind: gathered.training[kind]}, gathered.dated, 0), gathered.validation[kind]
    print(f"{kind}: {len(cases)} lists")
    network, whole = next(name for name, own in HOLDOUT_OF.items() if own == kind), None
    for name, silenced in SILENCED.items():
        columns = [feature.startswith(silenced) for feature in NAMES]
        if silenced and not any(case.features[:, columns].any() for case in cases):
            continue
        if not (networks := trainer.fit([network], silenced)):
            return
        alone = trainer.pack({"basket" if kind == "basket" else "event": networks[network]})
        figures = ndcg(alone, "basket" if kind == "basket" else "next", cases)
        whole = figures if whole is None else whole
        doubt = 1.96 * np.std(figures - whole) / len(cases) ** 0.5
        print(f"  {name:32}{figures.mean():.4f} ± {doubt:.4f} beside the first row", flush=True)
    print(f"  {'no ranker':32}{np.mean([dcg(case.rival_gains) for case in cases]):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--holdouts", nargs="+", default=["visit", "event", "basket"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        gathered = dataset_of(likes_in(options.folder, Path(home), None))
    for kind in options.holdouts:
        ablate(gathered, kind)


if __name__ == "__main__":
    main()
