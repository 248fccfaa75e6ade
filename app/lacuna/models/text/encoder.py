"""A pretrained sentence encoder, run by ONNX Runtime so that serving needs no torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer, Truncation

from lacuna.cores import CORES
from lacuna.models.arrays import Floats, unit_rows
from lacuna_client.errors import Unavailable

MAX_TOKENS = 128
MAX_CHARACTERS = 16 * MAX_TOKENS
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GRAPH, INT8_GRAPH = "onnx/model.onnx", "onnx/model_quantized.onnx"


class SentenceEncoder:
    """The mean of a transformer's token states. `name` is a hub repository or a folder laid out like one."""

    def __init__(self, name: str, provider: str = CPU) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts run side by side instead
        try:
            self._tokenizer = Tokenizer.from_file(_locate(name, "tokenizer.json")).compile()
            graph = _graph(name, provider)
            self._session = onnxruntime.InferenceSession(graph, options, [provider])
        except Exception as error:  # three libraries, with no base class in common
            raise Unavailable(
                f"The text encoder {name!r} could not be loaded. Set LACUNA_ENCODER to a hub name or a "
                f"folder that holds tokenizer.json and {GRAPH}, or to 'none' to learn from "
                f"your own texts alone. The cause: {' '.join(str(error).split())[:200]}"
            ) from error
        self.digest = sha256(Path(graph).read_bytes()).hexdigest()  # a name may come to mean another model
        self._inputs = [node.name for node in self._session.get_inputs()]
        self.size = len(self._pool("size"))

    def embed(self, texts: Sequence[str]) -> Floats:
        """(texts, size): unit rows, and zeros for an empty text."""
        rows = np.zeros((len(texts), self.size), np.float32)
        written = [number for number, text in enumerate(texts) if text.strip()]
        # One text a call: int8 scales are set per batch, so batch mates would change each other.
        with ThreadPoolExecutor(CORES) as pool:
            for number, row in zip(written, pool.map(self._pool, [texts[n] for n in written]), strict=True):
                rows[number] = row
        return unit_rows(rows)

    def _pool(self, text: str) -> Floats:
        tokens = self._tokenizer.encode(
            text[:MAX_CHARACTERS], padding=None, truncation=Truncation(MAX_TOKENS)
        )
        ids = np.array([tokens.ids], np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feeds[name] for name in self._inputs})[0]
        pooled: Floats = states[0].mean(axis=0)
        return pooled


def load_encoder(name: str, provider: str = CPU) -> SentenceEncoder:
    """One copy per process, whichever model versions use it, until a folder's graph is replaced."""
    graphs = (Path(name, file) for file in (GRAPH, INT8_GRAPH))
    return _load(name, provider, *(graph.stat().st_ctime_ns for graph in graphs if graph.exists()))


@lru_cache(2)
def _load(name: str, provider: str, *changed_at: int) -> SentenceEncoder:
    return SentenceEncoder(name, provider)


def fastest_provider() -> str:
    return CUDA if CUDA in onnxruntime.get_available_providers() else CPU


def _graph(name: str, provider: str) -> str:
    """The int8 graph where there is one, whose kernels are for CPUs."""
    if provider == CPU:
        with suppress(EntryNotFoundError, FileNotFoundError):
            return _locate(name, INT8_GRAPH)
    return _locate(name, GRAPH)


def _locate(name: str, file: str) -> str:
    return str(Path(name, file).resolve(strict=True)) if Path(name).is_dir() else hf_hub_download(name, file)
