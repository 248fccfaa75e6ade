"""Frames set aside on disk, so that memory does not grow with the file."""

import io
import math
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

_MEMORY_BYTES = 2**25
_RANGE_BYTES = 2**24
_SAMPLES_PER_RANGE = 100


class Spool:
    """A list of frames: in memory while it is small, and then in a temporary file with no name to leak."""

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self.rows = 0
        self._bytes = 0.0
        self._frames: list[pl.DataFrame] = []
        self._places: list[tuple[int, int]] = []  # each frame's start and size in the file
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for frame in frames:
            self.append(frame)

    def append(self, frame: pl.DataFrame) -> None:
        self.rows += frame.height
        self._bytes += frame.estimated_size()
        self._frames.append(frame)
        while self._bytes > _MEMORY_BYTES and self._frames:
            layout = pl.CompatLevel.oldest()  # the smallest
            data = self._frames.pop(0).write_ipc_stream(None, compat_level=layout).getbuffer()
            self._places.append((self._file.seek(0, io.SEEK_END), self._file.write(data)))

    def __len__(self) -> int:
        return len(self._frames or self._places)

    def __getitem__(self, at: int) -> pl.DataFrame:
        if self._frames:
            return self._frames[at]
        start, size = self._places[at]
        self._file.seek(start)
        return pl.read_ipc_stream(self._file.read(size))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.__getitem__, range(len(self)))

    def ranges(self, key: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The rows in rising ranges of a text key, each small enough to sort and in the order given."""
        count = math.ceil(self._bytes / _RANGE_BYTES)
        if count == 1:
            yield pl.concat(self, rechunk=True)
            return
        joined = pl.concat_str(key, separator="\0") if key[1:] else pl.col(key)
        stride = max(1, self.rows // (_SAMPLES_PER_RANGE * count))
        sample = [cell for frame in self for cell in frame.gather_every(stride).select(joined).to_series()]
        bounds = pl.Series(sorted(sample)[:: math.ceil(len(sample) / count)])
        pieces, members, step = Spool(), defaultdict(list), math.ceil(len(self) / count)
        for first in range(0, len(self), step):  # a range's worth at a time, or the pieces would be tiny
            frame = pl.concat(map(self.__getitem__, range(len(self))[first : first + step]))
            ranges = bounds.slice(1).search_sorted(frame.select(joined).to_series())
            parted = frame.with_columns(_range=ranges).partition_by("_range", as_dict=True, include_key=False)
            for (number,), piece in parted.items():
                members[number].append(len(pieces))
                pieces.append(piece)
        for number in sorted(members):
            yield pl.concat([pieces[at] for at in members[number]], rechunk=True)
