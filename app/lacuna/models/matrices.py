"""A users × items matrix with its ids, as an artifact."""

from scipy.sparse import csr_array

from lacuna.models.artifact import Artifact
from lacuna.models.vocabulary import Vocabulary


def pack_matrix(users: Vocabulary, items: Vocabulary, matrix: csr_array) -> Artifact:
    packed = Artifact(arrays={"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})
    return packed.nest("users", users.artifact).nest("items", items.artifact)


def unpack_matrix(packed: Artifact) -> tuple[Vocabulary, Vocabulary, csr_array]:
    users, items = Vocabulary(packed.part("users")), Vocabulary(packed.part("items"))
    parts = tuple(packed.arrays[name] for name in ("data", "indices", "indptr"))
    return users, items, csr_array(parts, (len(users), len(items)), copy=True)  # SciPy sorts in place
