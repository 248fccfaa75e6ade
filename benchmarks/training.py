"""The default training and a retrain after 1% new events, as whole commands.

On CiteULike they stand beside LightFM's fit alone. On Beauty the new events are the latest.
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.sparse import coo_matrix, csr_matrix, eye, hstack
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import datasets
from benchmarks.load import lacuna
from lacuna.cores import CORES
from lacuna.models.recommender.data import Interactions
from lacuna_workers.evaluation import splits

NEW_SHARE = 0.01


def lightfm_seconds(data: Interactions) -> float:
    """WARP, 128 factors and 30 epochs on every core. An item's features are its id and its title's words."""
    from lightfm import LightFM

    words = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(data.catalogue.titles)
    features = csr_matrix(hstack([eye(len(data.items)), words]), dtype=np.float32)
    model, began = LightFM(128, loss="warp", random_state=0), perf_counter()
    model.fit(coo_matrix(data.strengths), item_features=features, epochs=30, num_threads=CORES)
    return perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", nargs="?", choices=["citeulike", "beauty"], default="citeulike")
    options, rng, seconds = parser.parse_args(), np.random.default_rng(0), {}
    later = datasets.SETS[options.name](options.data)
    if options.name == "citeulike":
        later = splits.per_user(later, 0.8, rng).train
        first = later.only(rng.random(later.log.size) >= NEW_SHARE)
        seconds["LightFM"] = lightfm_seconds(later)
    else:
        first = splits.by_time(later, splits.moment_after(later, 1 - NEW_SHARE)).train
    with tempfile.TemporaryDirectory() as folder:
        for name, data in {"training": first, "retrain": later}.items():
            datasets.store(data, Path(folder))
            seconds[name] = lacuna(Path(folder), "train", "recommender")
    base = next(iter(seconds))
    for name, taken in seconds.items():
        print(f"{name:9} {taken:6.1f} s   {taken / seconds[base]:.2f} of {base}'s time")


if __name__ == "__main__":
    main()
