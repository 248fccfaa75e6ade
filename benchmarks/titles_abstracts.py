"""Titles from CiteULike-a's abstracts, with a fifth of their titles hidden. It trains no recommender."""

import argparse
import gc
import re
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import datasets
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Catalogue
from lacuna.models.titles.extraction.extractor import Extractor
from lacuna.models.titles.extraction.phrases import Phrasebook
from lacuna.models.titles.library import Library
from lacuna.models.titles.style import Style
from lacuna_workers.evaluation.titles import description_figures
from lacuna_workers.training.crae.corpus import Corpus
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.titles import train_extractor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    titles, _, tags = vars(datasets.citeulike(options.data).catalogue).values()
    known = pl.read_csv(options.data / "citeulike-a/abstracts-partial.csv", columns=["item_id", "abstract"])
    abstracts = dict(known.drop_nulls().iter_rows())
    texts = [abstracts.get(item, "") for item in range(len(titles))]
    rng = np.random.default_rng(options.seed)
    hidden = (np.array(list(map(len, texts))) > 200) & (rng.random(len(texts)) < 0.2)
    shown = Catalogue(
        ["" if hide else title for title, hide in zip(titles, hidden, strict=True)], texts, tags
    )

    corpus = Corpus.of(shown, titles_only=True)
    network = Artifact(arrays={"words": corpus.words, "bounds": corpus.bounds})
    library = Library(network.nest("lexicon", corpus.lexicon.to_artifact()))
    start = time.process_time()
    learned = train_extractor(shown, previous=None, seed=0, monitor=Monitor())
    print(f"{learned.manifest['pairs']:,} pairs learned in {time.process_time() - start:.0f} CPU-s")

    gc.freeze()  # as a server does: a collection of all that was loaded is no part of a request
    for name, artifact in (("learned", learned), ("with no pairs", Artifact())):
        extractor = Extractor(artifact, library, Phrasebook.of(library), Style(library))
        for method, figures in description_figures(extractor, Catalogue(titles, texts, tags), hidden).items():
            print(f"{name:15}{method:27}", *(f"{metric} {figure:.2f}" for metric, figure in figures.items()))
        rows = []
        for item in np.flatnonzero(hidden):
            start = time.process_time()
            if best := next(extractor.titles(texts[item], None), None):
                true, words = set(words_of(titles[item])), words_of(best.title)
                rows.append(
                    (best.score, np.mean([word in true for word in words]), time.process_time() - start)
                )
        (score, right, _), slowest = np.mean(rows, axis=0), np.max(rows, axis=0)[2]
        print(f"{len(rows)} titles: score {score:.2f}, words right {right:.2f}, at most {slowest:.3f} s")


def words_of(title: str) -> list[str]:
    return re.findall(r"\w{4,}", title.lower()) or [title.lower()]


if __name__ == "__main__":
    main()
