"""A pretrained sentence encoder, run by ONNX Runtime so that serving needs no torch and no model hub."""

import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from lacuna.cores import CORES
from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.artifact import Artifact
from lacuna_client.errors import Unavailable

MAX_TOKENS = 128
MAX_CHARACTERS = 16 * MAX_TOKENS
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
TOKENIZER, GRAPH, INT8_GRAPH = "tokenizer.json", "onnx/model.onnx", "onnx/model_quantized.onnx"

Role = Literal["document", "query"]
Pooling = Literal["mean", "cls"]

onnxruntime.disable_telemetry_events()  # for a program that loaded the runtime before it loaded Lacuna

_loaded: WeakValueDictionary[str, "SentenceEncoder"] = WeakValueDictionary()


def pack_encoder(
    graph: Path, tokenizer: Path, pooling: Pooling = "mean", prompts: dict[Role, str] | None = None
) -> Artifact:
    """All that an encoder needs. The graph takes token ids, and gives (texts, tokens or 1, size)."""
    truncation = {"direction": "Right", "max_length": MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    rules = json.loads(tokenizer.read_bytes()) | {"truncation": truncation, "padding": None}
    files = {"graph": graph.read_bytes(), "tokenizer": json.dumps(rules).encode()}
    manifest = {"pooling": pooling, "prompts": prompts or {}}
    digest = sha256(json.dumps(manifest).encode())
    for file in files.values():
        digest.update(file)
    arrays = {name: np.frombuffer(file, np.uint8) for name, file in files.items()}
    return Artifact(manifest | {"digest": digest.hexdigest()}, arrays)


class SentenceEncoder:
    """A `batch` above 1 is for float graphs: int8 scales are set per batch, so its texts interfere."""

    def __init__(self, packed: Artifact, provider: str = CPU, batch: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts run side by side instead
        self._session = onnxruntime.InferenceSession(packed.arrays["graph"].tobytes(), options, [provider])
        self._inputs = [node.name for node in self._session.get_inputs()]
        tokenizer = Tokenizer.from_str(str(packed.arrays["tokenizer"].data, "utf-8"))
        # Before tokenizers 1.0, to which sentence-transformers holds an installation, there is no such step.
        self._tokenizer: Any = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._pooling: Pooling = packed.manifest["pooling"]
        self._prompts: dict[Role, str] = packed.manifest["prompts"]
        # A converted graph takes one text at a time.
        self._batch = 1 if self._session.get_inputs()[0].shape[0] == 1 else batch
        self.size = self._pool([self._tokens("size")]).shape[1]

    def embed(self, texts: Sequence[str], role: Role = "document") -> Floats:
        """(texts, size): unit rows, and zeros for an empty text."""
        rows = np.zeros((len(texts), self.size), np.float32)
        prompt = self._prompts.get(role, "")
        tokens = {number: self._tokens(prompt + text) for number, text in enumerate(texts) if text.strip()}
        by_length = defaultdict(list)  # so that nothing is padded
        for number, ids in tokens.items():
            by_length[len(ids)].append(number)
        size = self._batch
        batches = [alike[at : at + size] for alike in by_length.values() for at in range(0, len(alike), size)]

        def run(batch: list[int]) -> None:
            rows[batch] = self._pool([tokens[number] for number in batch])

        with ThreadPoolExecutor(CORES) as pool:
            list((pool.map if len(batches) > 1 else map)(run, batches))
        return unit_rows(rows)

    def knows(self, word: str) -> bool:
        """Whether this is a word of a language that it reads. A jumble falls into many short pieces."""
        ids = self._tokenizer.encode(word, add_special_tokens=False).ids
        readable = all(self._tokenizer.id_to_token(piece).strip("<>[]").lower() != "unk" for piece in ids)
        return readable and (len(ids) == 1 or len(word.encode()) >= 3 * len(ids))

    def _tokens(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text[:MAX_CHARACTERS]).ids
        return ids

    def _pool(self, tokens: list[list[int]]) -> Floats:
        """(texts, size), for texts of one length."""
        ids = np.array(tokens, np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feeds[name] for name in self._inputs})[0]
        pooled: Floats = states[:, 0] if self._pooling == "cls" else states.mean(axis=1)
        return pooled


def load_encoder(packed: Artifact) -> SentenceEncoder:
    """One copy in a process, however many versions use it."""
    digest = packed.manifest["digest"]
    return _loaded.get(digest) or _loaded.setdefault(digest, SentenceEncoder(packed))


@lru_cache(1)
def find_encoder(name: str, graph_digest: str) -> SentenceEncoder:
    """The encoder that a version of format 1 only names, if this machine has that very one."""
    from huggingface_hub import try_to_load_from_cache

    def local(file: str) -> Path:
        is_folder = Path(name).is_absolute() or Path(name).is_dir()
        return Path(name, file) if is_folder else Path(str(try_to_load_from_cache(name, file)))

    for graph in filter(Path.is_file, map(local, (INT8_GRAPH, GRAPH))):
        if local(TOKENIZER).is_file() and sha256(graph.read_bytes()).hexdigest() == graph_digest:
            return SentenceEncoder(pack_encoder(graph, local(TOKENIZER)))
    raise Unavailable(
        f"The active recommender does not hold its text encoder, and this machine lacks the {name!r} "
        "that it was trained with. Train the recommender again."
    )
