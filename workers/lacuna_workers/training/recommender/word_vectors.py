"""Word vectors from the catalogue alone: a factorisation of which words share a text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.text.word_vectors import WordVectors, bag_matrix, words_of
from lacuna.models.vocabulary import Vocabulary

MAX_WORDS = 30_000
MAX_TEXTS, MAX_PAIRS = 200_000, 20_000_000  # read, and co-occurrences counted; more are sampled


def fit_word_vectors(texts: Sequence[str], size: int = 128, seed: int = 0) -> WordVectors:
    written = list(filter(None, texts))
    documents = list(filter(None, map(words_of, written[:: 1 + len(written) // MAX_TEXTS])))
    counts = Counter(chain.from_iterable(documents)).most_common(MAX_WORDS)
    words = Vocabulary.of(word for word, _ in counts)
    if not documents:
        return WordVectors(words, np.zeros((0, size), np.float32), np.zeros(size, np.float32))

    bags = bag_matrix(documents, words.number, len(words))
    order = np.random.default_rng(seed).permutation(len(documents))
    sample = bags[order[np.cumsum(np.diff(bags.indptr)[order] ** 2) <= MAX_PAIRS]]
    frequency = np.array([count for _, count in counts], np.float32)
    trust = np.where(frequency > 1, 1, 0.3)  # one sighting says little
    rarity = np.log1p(len(documents) / frequency) * trust
    directions = unit_rows(_leading_factors(_association(sample), size, seed))
    uncentred = WordVectors(
        words, (directions * rarity[:, None]).astype(np.float32), np.zeros(size, np.float32)
    )
    # Shrunk as if by one more text, so that a lone text keeps a direction.
    return replace(uncentred, centre=uncentred.embed_bags(bags).sum(axis=0) / (len(documents) + 1))


def _association(bags: csr_array) -> csr_array:
    """Positive pointwise mutual information, weighted towards the words that have been seen often."""
    pairs = (bags.T @ bags).tocoo()
    totals, trust = pairs.sum(axis=1), pairs.diagonal() ** 0.25
    information = np.log(pairs.data * (totals.sum() + 1) / totals[pairs.row] / totals[pairs.col])
    pairs.data = (np.maximum(information, 0) * trust[pairs.row] * trust[pairs.col]).astype(np.float32)
    return csr_array(pairs)


def _leading_factors(matrix: csr_array, size: int, seed: int) -> Floats:
    """U √Σ, padded to `size` columns."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and a warm start has no use for it

    basis, values, _ = randomized_svd(matrix, size, n_iter=2, random_state=seed)
    factors: Floats = np.pad(basis * np.sqrt(values), [(0, 0), (0, size - len(values))])
    return factors
