"""The pretrained encoder: where it comes from, how a version holds it, and the cache of its embeddings."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from sqlalchemy import select, update

from lacuna.models.recommender.model import ENCODER, Recommender
from lacuna.models.text import encoder as onnx
from lacuna.settings import Settings
from lacuna.store import blobs, schema, versions
from lacuna.store.database import Database
from lacuna_client.errors import Unavailable
from lacuna_workers.training.recommender import embeddings
from lacuna_workers.training.recommender.config import DEFAULT_ENCODER
from lacuna_workers.training.recommender.encoders import fetch_encoder
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests import shop
from tests.servers import eventually
from tests.training.synthetic import Remembering, interactions, store

pytestmark = pytest.mark.usefixtures("short_text_network")

TEXTS = ["Baking sourdough bread", "Loaves from a home oven", "Black holes", "Collapsed stars", " "]


@pytest.fixture(scope="module")
def packed():
    try:
        return fetch_encoder(DEFAULT_ENCODER)
    except Unavailable:
        if os.environ.get("CI"):
            raise
        pytest.skip("the model hub cannot be reached")


@pytest.fixture(scope="module")
def encoder(packed):
    return onnx.load_encoder(packed)


@pytest.fixture
def encoded(encoder, monkeypatch):
    """The texts that have been through the encoder."""
    texts, embed = [], onnx.SentenceEncoder.embed
    monkeypatch.setattr(
        onnx.SentenceEncoder, "embed", lambda self, new: texts.extend(new) or embed(self, new)
    )
    return texts


def catalogue(titles):
    return interactions(np.eye(len(titles)), titles).catalogue


def folder(path, graph):
    (path / "onnx").mkdir(parents=True)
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
    assert np.array_equal(
        onnx.SentenceEncoder(fetch_encoder(folder(tmp_path, graph))).embed(TEXTS), encoder.embed(TEXTS)
    )


@pytest.mark.skipif(not embeddings.has_gpu(), reason="ONNX Runtime has no GPU")
def test_the_gpu_agrees_with_the_cpu(encoder):
    on_gpu = onnx.SentenceEncoder(fetch_encoder(DEFAULT_ENCODER, graphs=[onnx.GRAPH]), onnx.CUDA).embed(
        TEXTS[:4]
    )
    assert np.sum(on_gpu * encoder.embed(TEXTS[:4]), axis=1).min() > 0.97  # float32 against int8


def test_a_runtime_built_for_a_gpu_on_a_machine_without_one_runs_the_int8_graph(packed, encoder, monkeypatch):
    monkeypatch.setattr(embeddings, "CHUNK", 2)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx.CUDA, onnx.CPU])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert np.array_equal(
        embeddings.encode(catalogue(TEXTS), packed, None, Remembering()), encoder.embed(TEXTS).astype("f2")
    )


@pytest.fixture
def batching(monkeypatch):
    """Encode as a GPU worker does, on the CPU."""
    for name, value in {"has_gpu": lambda: True, "CUDA": onnx.CPU, "CHUNK": 2}.items():
        monkeypatch.setattr(embeddings, name, value)


def test_a_cpu_worker_keeps_what_a_gpu_worker_encoded_in_batches(packed, encoder, batching, monkeypatch):
    monkeypatch.setattr(embeddings, "fetch_encoder", lambda name, graphs: packed)
    titles, monitor = ["Red wine", "Black holes", "White bread", "A long way home"], Remembering()
    batched = embeddings.encode(catalogue(titles), packed, None, monitor)
    assert 0.97 < np.sum(batched * encoder.embed(titles), axis=1).min() < 0.999  # int8 batch mates interfere
    monkeypatch.setattr(embeddings, "has_gpu", lambda: False)
    later = embeddings.encode(catalogue([*titles, "New"]), packed, monitor.load("embeddings"), Remembering())
    assert np.array_equal(later[:4], batched)


def test_a_gpu_worker_without_the_float_graph_uses_the_stored_one(packed, encoder, batching, tmp_path):
    moved = replace(packed, manifest=packed.manifest | {"name": str(tmp_path)})
    found = embeddings.encode(catalogue(TEXTS), moved, None, Remembering())
    assert np.array_equal(found, encoder.embed(TEXTS).astype("f2"))


def test_a_models_own_pooling_and_prefixes_are_used(encoder, tmp_path):
    def encoder_with(files):
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        return onnx.SentenceEncoder(fetch_encoder(str(tmp_path)))

    folder(tmp_path, onnx.GRAPH)
    prompted = encoder_with({"config_sentence_transformers.json": {"prompts": {"query": "Find: "}}})
    assert np.array_equal(prompted.embed(["bread"], "query"), encoder.embed(["Find: bread"]))
    assert np.array_equal(prompted.embed(["bread"]), encoder.embed(["bread"]))
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": "."} for name in ("Transformer", "Pooling")
    ]
    first_token = encoder_with({"modules.json": modules, "config.json": {"pooling_mode_cls_token": True}})
    assert 0 < (first_token.embed(TEXTS[:1]) @ encoder.embed(TEXTS[:1]).T).item() < 0.9


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("intfloat/e5-small-v2", "query: "),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""),
    ],
)
def test_a_sentence_transformers_model_gives_its_own_embeddings(name, prompt):
    original = pytest.importorskip("sentence_transformers").SentenceTransformer(name)
    texts = [*TEXTS[:4], "Brot aus dem eigenen Ofen", "黑洞"]
    ours = onnx.SentenceEncoder(fetch_encoder(name)).embed(texts, "query")
    assert (
        np.sum(ours * original.encode(texts, prompt=prompt, normalize_embeddings=True), axis=1).min() > 0.97
    )


def test_words_are_told_from_jumbles(encoder):
    assert [encoder.knows(word) for word in ("planets", "Sourdough", "asdfgh")] == [True, True, False]


def test_no_dependency_reports_its_use(packed, tmp_path):
    """ONNX Runtime would write a device id, and the hub's client would describe the machine."""
    packed.save(tmp_path / "encoder")
    (home := tmp_path / "home").mkdir()
    program = (
        "import pathlib, sys\n"
        "from lacuna.models.text.encoder import Artifact, load_encoder\n"
        "from huggingface_hub.utils import build_hf_headers\n"
        "load_encoder(Artifact.load(pathlib.Path(sys.argv[1]))).embed(['bread'])\n"
        "print(build_hf_headers(token=False)['user-agent'])"
    )
    agent = subprocess.check_output([sys.executable, "-c", program, tmp_path / "encoder"], env={"HOME": home})
    assert b"torch" not in agent and not list(home.iterdir())


def test_versions_share_one_stored_encoder_and_serve_without_its_source(encoder, db, tmp_path):
    db.settings.encoder = folder(tmp_path / "encoder", onnx.INT8_GRAPH)
    store(db, interactions(np.eye(5), TEXTS))
    assert [shop.train(db).error for _ in range(2)] == [None, None]
    shutil.rmtree(tmp_path / "encoder")
    shutil.rmtree(db.settings.home / "models")
    with db.write() as connection:
        connection.execute(update(schema.blobs).values(at=0))
        blobs.prune(connection)
        assert len(set(connection.scalars(select(schema.blobs.c.name)))) == 3
        assert max(version.size for version in versions.listed(connection)) < 5e6
    with shop.client_of(db.settings) as client:
        assert shop.ids(client.get("/search", params={"q": "astronomy"}))[0] in ("i2", "i3")
        client.post("/items", json={"items": [{"item_id": "new", "title": "Rye bread"}]}).raise_for_status()
        assert eventually(lambda: shop.ids(client.get("/items/new/similar"))[:1] in (["i0"], ["i1"]))


def test_a_version_of_format_1_uses_only_the_very_encoder_that_it_names(encoder, tmp_path):
    old = train(interactions(np.eye(5), TEXTS), RecommenderConfig())
    old.pop(ENCODER)
    name = folder(tmp_path, onnx.GRAPH)
    old.manifest["encoder_digest"] = sha256((tmp_path / onnx.GRAPH).read_bytes()).hexdigest()
    assert np.array_equal(Recommender(old).embed(TEXTS), encoder.embed(TEXTS))  # from the hub client's cache
    old.manifest["encoder"] = name
    (tmp_path / onnx.GRAPH).write_bytes(b"another model")
    with pytest.raises(Unavailable, match="Train the recommender again"):
        Recommender(old).embed(TEXTS)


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


def test_a_second_attempt_encodes_nothing(packed, encoded, monkeypatch):
    monkeypatch.setattr(embeddings, "CHUNK", 2)
    monitor = Remembering()
    first, second = (embeddings.encode(catalogue(TEXTS * 2), packed, None, monitor) for _ in range(2))
    assert len(encoded) == len(TEXTS) and np.array_equal(first, second)


def test_an_attempt_that_dies_while_encoding_keeps_what_it_had_saved(packed, encoder, encoded, monkeypatch):
    def report(stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(embeddings, "CHUNK", 1)
    monkeypatch.setattr(embeddings, "SAVED", 2)
    monitor = Remembering()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(monitor, "report", report)
        embeddings.encode(catalogue(TEXTS), packed, None, monitor)
    encoded.clear()
    rows = embeddings.encode(catalogue(TEXTS), packed, None, monitor)
    assert len(encoded) == 3 and np.array_equal(rows, encoder.embed(TEXTS).astype("f2"))


def test_another_model_in_the_same_folder_starts_afresh(encoded, tmp_path):
    data, config = interactions(np.eye(5), TEXTS), RecommenderConfig(encoder=folder(tmp_path, onnx.GRAPH))
    first = train(data, config)
    with (tmp_path / onnx.GRAPH).open("ab") as graph:
        graph.write(b"\x32\x03new")  # the protocol buffer's doc_string
    assert not train(data, config, previous=first).manifest["warm"]
    assert len(encoded) == 2 * len(TEXTS)
