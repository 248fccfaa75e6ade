"""The pretrained encoder, from the hub and from a folder, and the cache of its embeddings."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from lacuna.models.recommender.model import Recommender
from lacuna.models.text import encoder as onnx
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.errors import Unavailable
from lacuna_workers.training.recommender import embeddings
from lacuna_workers.training.recommender.config import DEFAULT_ENCODER
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests import shop
from tests.training.synthetic import Remembering, interactions

TEXTS = ["Baking sourdough bread", "Loaves from a home oven", "Black holes", "Collapsed stars", " "]


@pytest.fixture(scope="module")
def encoder():
    try:
        return onnx.load_encoder(DEFAULT_ENCODER, onnx.CPU)
    except Unavailable:
        if os.environ.get("CI"):
            raise
        pytest.skip("the model hub cannot be reached")


@pytest.fixture
def encoded(encoder, monkeypatch):
    """The texts that have been through the encoder."""
    texts, embed = [], onnx.SentenceEncoder.embed
    monkeypatch.setattr(
        onnx.SentenceEncoder, "embed", lambda self, new: texts.extend(new) or embed(self, new)
    )
    return texts


def folder(path, graph):
    (path / "onnx").mkdir()
    for ours, theirs in {"tokenizer.json": "tokenizer.json", graph: onnx.INT8_GRAPH}.items():
        shutil.copyfile(hf_hub_download(DEFAULT_ENCODER, theirs), path / ours)
    return str(path)


def test_texts_are_close_by_meaning_whatever_else_is_in_the_batch(encoder):
    rows = encoder.embed([*TEXTS, "long " * 100_000])
    assert np.argsort(-rows[:4] @ rows.T)[:, 1].tolist() == [1, 0, 3, 2]
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), [1, 1, 1, 1, 0, 1], atol=1e-5)
    assert np.array_equal(encoder.embed(TEXTS[:1]), rows[:1])


@pytest.mark.parametrize("graph", [onnx.INT8_GRAPH, onnx.GRAPH])
def test_a_folder_with_either_graph_gives_the_hubs_embeddings(encoder, tmp_path, graph):
    assert np.array_equal(onnx.load_encoder(folder(tmp_path, graph)).embed(TEXTS), encoder.embed(TEXTS))


@pytest.mark.skipif(onnx.fastest_provider() != onnx.CUDA, reason="ONNX Runtime has no GPU")
def test_the_gpu_agrees_with_the_cpu(encoder):
    on_gpu = onnx.SentenceEncoder(DEFAULT_ENCODER, onnx.CUDA).embed(TEXTS[:4])
    assert np.sum(on_gpu * encoder.embed(TEXTS[:4]), axis=1).min() > 0.97  # float32 against int8


def test_an_encoder_that_cannot_be_loaded_fails_the_job_and_names_the_options(tmp_path):
    db = Database(Settings(home=tmp_path / "home", encoder=str(tmp_path)))
    shop.stock(db)
    job = shop.train(db)
    assert job.state == "failed"
    assert all(words in job.error for words in ("LACUNA_ENCODER", "hub name", "folder", "'none'"))


def test_a_retrain_encodes_only_new_texts_and_ranks_by_meaning(encoded):
    data = interactions(np.eye(5), TEXTS)
    first = train(data, RecommenderConfig())
    assert sorted(encoded) == sorted(data.catalogue.texts)

    encoded.clear()
    edited = replace(data, catalogue=replace(data.catalogue, titles=["Rye bread recipes", *TEXTS[1:]]))
    model = Recommender(train(edited, RecommenderConfig(), previous=first))
    assert encoded == ["Rye bread recipes"]
    assert np.array_equal(model.embeddings[1:], first.arrays["embeddings"][1:])
    assert np.argsort(-model.factors[:4] @ model.factors.T)[:, 1].tolist() == [1, 0, 3, 2]


def test_a_second_attempt_encodes_nothing(encoder, encoded, monkeypatch):
    monkeypatch.setattr(embeddings, "CHUNK", 2)
    monitor = Remembering()
    first, second = (embeddings.encode(TEXTS * 2, encoder, None, monitor, (0, 1)) for _ in range(2))
    assert len(encoded) == len(TEXTS) and np.array_equal(first, second)


def test_another_model_in_the_same_folder_starts_afresh(encoded, tmp_path):
    data, config = interactions(np.eye(5), TEXTS), RecommenderConfig(encoder=folder(tmp_path, onnx.GRAPH))
    first = train(data, config)
    with (tmp_path / onnx.GRAPH).open("ab") as graph:
        graph.write(b"\x32\x03new")  # the protocol buffer's doc_string
    assert not train(data, config, previous=first).manifest["warm"]
    assert len(encoded) == 2 * len(TEXTS)
