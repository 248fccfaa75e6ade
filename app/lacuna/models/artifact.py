"""A model as one immutable file: named arrays and a JSON manifest, in safetensors format."""

import json
import mmap
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lacuna_client.errors import Corrupt

if TYPE_CHECKING:
    from scipy.sparse import csr_array  # slow to import, and the store does not need it

FORMAT = 2
_NUMPY_KINDS = {"F": "f", "I": "i", "U": "u"}
_MATRIX = {"indptr": np.int32, "indices": np.int32, "data": np.float32}


@dataclass
class Artifact:
    manifest: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def nest(self, prefix: str, other: "Artifact") -> Self:
        """Keep `other` inside this artifact; `part(prefix)` gives it back."""
        self.manifest[prefix] = other.manifest
        self.arrays |= {f"{prefix}/{name}": array for name, array in other.arrays.items()}
        return self

    def part(self, prefix: str) -> "Artifact":
        folder = f"{prefix}/"
        arrays = {name.removeprefix(folder): a for name, a in self.arrays.items() if name.startswith(folder)}
        return Artifact(self.manifest[prefix], arrays)

    def copy(self) -> "Artifact":
        """One whose parts can be changed apart. The arrays themselves are shared."""
        return Artifact(dict(self.manifest), dict(self.arrays))

    def pop(self, prefix: str) -> "Artifact":
        """Take a part out."""
        part = self.part(prefix)
        del self.manifest[prefix]
        for name in part.arrays:
            del self.arrays[f"{prefix}/{name}"]
        return part

    def with_matrix(self, name: str, matrix: "csr_array") -> Self:
        for part, dtype in _MATRIX.items():
            self.arrays[f"{name}/{part}"] = getattr(matrix, part).astype(dtype, copy=False)
        return self

    def matrix(self, name: str, shape: tuple[int, ...]) -> "csr_array":
        from scipy.sparse import csr_array

        matrix = csr_array(shape, dtype=np.float32)
        for part in _MATRIX:  # assigned, because the constructor copies views of a larger buffer
            setattr(matrix, part, self.arrays[f"{name}/{part}"])
        return matrix

    def save(self, path: Path) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        metadata = {"format": str(FORMAT), "manifest": json.dumps(self.manifest, allow_nan=False)}
        safetensors.numpy.save_file(arrays, path, metadata)

    @classmethod
    def load(cls, path: Path, *, writable: bool = False) -> Self:
        """Map the file; the library's loader would give each process its own copy.

        A write changes a private copy of one page, never the file.
        """
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY if writable else mmap.ACCESS_READ)
        start = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        metadata = header.pop("__metadata__")
        if int(metadata["format"]) > FORMAT:
            raise Corrupt(f"The model has format {metadata['format']}, and needs a newer Lacuna.")
        body = np.frombuffer(data, np.uint8, offset=start)
        arrays = {
            name: body[slice(*entry["data_offsets"])].view(_dtype(entry["dtype"])).reshape(entry["shape"])
            for name, entry in header.items()
        }
        return cls(json.loads(metadata["manifest"]), arrays)


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(bool if name == "BOOL" else f"<{_NUMPY_KINDS[name[0]]}{int(name[1:]) // 8}")
