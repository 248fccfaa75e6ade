"""What the imputer learns from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.feedback import Scale
from lacuna.models.matrices import pack_matrix, unpack_matrix
from lacuna.models.vocabulary import Strings, Vocabulary


@dataclass(frozen=True)
class Ratings:
    """The imputer's data. Every user and item has a rating."""

    users: Vocabulary
    items: Vocabulary
    values: csr_array  # users × items, float32: a stored 0 is a rating
    scale: Scale
    timestamps: NDArray[np.float64] | None = None  # epoch seconds beside values.data; NaN where absent
    terms: Strings | None = None  # each item's, from `terms_of`
    unrated: csr_array | None = None  # users × items: 1 where a user viewed or bought, and gave no rating

    def pack(self) -> Artifact:
        packed = pack_matrix(self.users, self.items, self.values)
        packed.manifest["scale"] = self.scale
        if self.timestamps is not None:
            packed.arrays["timestamps"] = self.timestamps
        if self.terms is not None:
            packed.nest("terms", self.terms.artifact)
        if self.unrated is not None:
            packed.nest("unrated", pack_matrix(self.users, self.items, self.unrated))
        return packed

    @classmethod
    def unpack(cls, packed: Artifact) -> Self:
        return cls(
            *unpack_matrix(packed),
            Scale(*packed.manifest["scale"]),
            packed.arrays.get("timestamps"),
            Strings(packed.part("terms")) if "terms" in packed.manifest else None,
            unpack_matrix(packed.part("unrated"))[2] if "unrated" in packed.manifest else None,
        )
