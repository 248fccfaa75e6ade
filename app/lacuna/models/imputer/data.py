"""What the imputer learns from."""

from dataclasses import dataclass
from typing import Self

from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale
from lacuna.models.matrices import pack_matrix, unpack_matrix
from lacuna.models.vocabulary import Vocabulary


@dataclass(frozen=True)
class Ratings:
    """The imputer's data. Every user and item has a rating."""

    users: Vocabulary
    items: Vocabulary
    values: csr_array  # users × items, float32: a stored 0 is a rating
    scale: Scale

    def pack(self) -> Artifact:
        packed = pack_matrix(self.users, self.items, self.values)
        packed.manifest["scale"] = self.scale
        return packed

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        return cls(*unpack_matrix(packed), Scale(*packed.manifest["scale"]))
