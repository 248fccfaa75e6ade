"""Jobs: load, train, check, publish."""

import os

from lacuna import cores

cores.prepare()
# Large tensors get huge pages, as NumPy's arrays do. Faulting in small ones can cost more than the product.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
