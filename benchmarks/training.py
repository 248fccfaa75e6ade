"""The default training and a retrain, as whole commands, against LightFM's fit alone."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from lightfm import LightFM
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
    words = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(data.catalogue.titles)
    features = csr_matrix(hstack([eye(len(data.items)), words]), dtype=np.float32)
    model, began = LightFM(128, loss="warp", random_state=0), perf_counter()
    model.fit(coo_matrix(data.strengths), item_features=features, epochs=30, num_threads=CORES)
    return perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rng = np.random.default_rng(0)
    later = splits.per_user(datasets.citeulike(parser.parse_args().data), 0.8, rng).train
    first = splits.Split.hiding(later, rng.random(later.strengths.nnz) < NEW_SHARE).train

    peer = lightfm_seconds(later)
    print(f"LightFM   {peer:6.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in {"training": first, "retrain": later}.items():
            datasets.store(data, Path(folder))
            seconds = lacuna(Path(folder), "train", "recommender")
            print(f"{name:9} {seconds:6.1f} s   {seconds / peer:.2f}× LightFM's time", flush=True)


if __name__ == "__main__":
    main()
