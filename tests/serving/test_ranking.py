"""The rounded scan against an exhaustive sort, and the packed formats beneath it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.arrays import NO_ITEMS
from lacuna.models.artifact import Artifact
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.offsets import Offsets
from lacuna.models.retrieval.ranked import INELIGIBLE, TOP, Place
from lacuna.models.vocabulary import Vocabulary


@given(st.integers(0, 2**32 - 1), st.integers(0, 300), st.integers(0, 70), st.integers(1, 40), st.booleans())
def test_pages_of_the_scan_are_an_exhaustive_sort(seed, n, width, m, cosine):
    rng = np.random.default_rng(seed)
    distinct = rng.normal(size=(1 + n // 2, width)) * rng.lognormal(0, 2, (1 + n // 2, 1))
    rows = rng.choice(distinct, n) * (1 + rng.choice([0, 1e-4], (n, 1)) * rng.normal(size=(n, width)))
    query = rng.normal(size=width).astype(np.float32)
    offsets = rng.choice(np.float32([0, 0, 0.5, INELIGIBLE]), n)
    index = Index.of(rows, rng.permutation(n).astype(np.uint64) << np.uint64(55))
    index = index.by_cosine if cosine else index

    lengths = index.norms.clip(1e-12) if cosine else 1
    scores = (index.rows.astype(float) @ query / lengths + offsets).astype(np.float32)
    expected = [i for i in np.lexsort((index.ties, -scores)) if offsets[i] != INELIGIBLE]
    found, after = [], TOP
    while len(
        (page := index.top(query, Offsets(offsets, 1), offsets > INELIGIBLE, NO_ITEMS, m, after)).numbers
    ):
        found += page.numbers.tolist()
        after = Place(page.scores[-1], index.ties[found[-1]])
    assert found == expected


@pytest.mark.parametrize("width", [1, 50, 384, 4_096])
@pytest.mark.parametrize("eligible", [0.01, 1])
def test_no_sum_overflows_where_rows_lie_along_the_query(width, eligible):
    rng = np.random.default_rng(width)
    query, n = rng.choice(np.float32([-3, 3]), width), 20_000 if width < 100 else 1_000
    rows = query * rng.normal(size=(n, 1)) + rng.normal(size=(n, width)) * rng.choice([0, 1], (n, 1))
    offsets = np.where(rng.random(n) < eligible, np.float32(0), INELIGIBLE)
    index = Index.of(rows)
    expected = np.argsort(-(index.rows.astype(float) @ query + offsets))[:5]
    assert (
        index.top(query, Offsets(), offsets > INELIGIBLE, NO_ITEMS, 5).numbers.tolist() == expected.tolist()
    )


@given(st.lists(st.text(), unique=True), st.text())
def test_a_vocabulary_survives_its_file(tmp_path, ids, stranger):
    Artifact().nest("ids", Vocabulary.of(ids).artifact).save(tmp_path / "model")
    loaded = Vocabulary(Artifact.load(tmp_path / "model").part("ids"))
    assert list(loaded) == ids
    assert loaded.numbers(ids).tolist() == list(range(len(ids)))
    assert (stranger in loaded) == (stranger in ids)
