"""From an encoder's name, on a model hub or in a folder, to the form in which a version holds it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from lacuna.models.arrays import fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.text.encoder import (
    GRAPH,
    INT8_GRAPH,
    TOKENIZER,
    Pooling,
    Role,
    load_encoder,
    pack_encoder,
)
from lacuna_client.errors import Unavailable

CPU_GRAPHS = INT8_GRAPH, "onnx/model_quint8_avx2.onnx", GRAPH  # int8 kernels are for CPUs
POOLINGS: dict[str, Pooling] = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls"}
ROLES: dict[str, Role] = {"query": "query", "passage": "document", "document": "document"}
# E5's model cards ask for these prefixes, but its files do not name them.
E5 = re.compile(r"\be5-(small|base|large)(?!-instruct)")
E5_PROMPTS = {"query": "query: ", "passage": "passage: "}


def fetch_encoder(name: str, held: Artifact | None = None, graphs: Sequence[str] = CPU_GRAPHS) -> Artifact:
    """`held` is the active version's encoder, which stands for its name until a folder's files change."""
    source = _source(name)
    if held is not None and source in (held.manifest["name"], held.manifest["source"]):
        return held
    try:
        packed = _read(name, graphs)
        load_encoder(packed)
    except Exception as error:  # several libraries, with no base class in common
        raise Unavailable(
            f"The text encoder {name!r} could not be loaded. Set LACUNA_ENCODER to the hub name or the "
            "folder of a sentence-transformers model, or to 'none' to learn from your own texts alone. "
            f"The cause: {' '.join(str(error).split())[:200]}"
        ) from error
    packed.manifest |= {"name": name, "source": source}
    return packed


def _source(name: str) -> str:
    """A hub's name as it is, and a folder's with a hash of its files' names, sizes and times."""
    if not Path(name).is_dir():
        return name
    files = sorted(
        (str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in Path(name).rglob("*") if f.is_file()
    )
    return f"{name}@{fingerprints([str(files)])[0]:x}"


def _read(name: str, graphs: Sequence[str]) -> Artifact:
    if not (tokenizer := _locate(name, TOKENIZER)) and not _locate(name, "config.json"):
        raise FileNotFoundError(f"it is out of reach, or has no {TOKENIZER}")
    named = (_settings(name, "config_sentence_transformers.json") or {}).get("prompts") or {}
    if not any(named.values()) and E5.search(name.lower()):
        named = E5_PROMPTS
    prompts = {role: named[key] for key, role in ROLES.items() if named.get(key)}
    pooling = _pooling(name)
    graph = next(filter(None, (_locate(name, file) for file in graphs)), None) if pooling else None
    if pooling and graph and tokenizer:
        return pack_encoder(graph, tokenizer, pooling, prompts)
    if not _locate(name, "config.json"):
        raise FileNotFoundError(f"it has neither {GRAPH} nor config.json")
    try:
        from lacuna_workers.training.recommender.conversion import convert
    except ImportError as error:
        raise ImportError("it must be converted to ONNX: pip install 'lacuna-recsys[encoders]'") from error
    with TemporaryDirectory() as folder:
        return pack_encoder(*convert(name, Path(folder)), prompts=prompts)


def _pooling(name: str) -> Pooling | None:
    """How the model pools its token states, or None if it does more than a published graph can serve."""
    modules = {
        module["type"].rpartition(".")[2]: module["path"] for module in _settings(name, "modules.json") or []
    }
    if not modules:
        return "mean"
    if not {"Pooling"} <= modules.keys() <= {"Transformer", "Pooling", "Normalize"}:
        return None
    config = _settings(name, f"{modules['Pooling']}/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "mode_" in key and on]
    return POOLINGS.get(str(config.get("pooling_mode") or "+".join(flags)))


def _settings(name: str, file: str) -> Any:
    return json.loads(path.read_bytes()) if (path := _locate(name, file)) else None


def _locate(name: str, file: str) -> Path | None:
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None
    with suppress(RemoteEntryNotFoundError, LocalEntryNotFoundError):
        return Path(hf_hub_download(name, file))
    return None
