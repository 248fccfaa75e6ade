"""Frames set aside on disk, so that memory does not grow with the file."""

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import polars as pl


class Spool:
    """A list of frames in a nameless temporary file, which even a killed process does not leave behind."""

    def __init__(self, frames: Iterable[pl.DataFrame] = ()) -> None:
        self.rows = 0
        self._spans: list[tuple[int, int]] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for frame in frames:
            self.append(frame)

    def append(self, frame: pl.DataFrame) -> None:
        data = frame.write_ipc_stream(None, compression="lz4").getbuffer()
        self._spans.append((self._file.seek(0, io.SEEK_END), self._file.write(data)))
        self.rows += frame.height

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for start, size in self._spans:
            self._file.seek(start)
            yield pl.read_ipc_stream(self._file.read(size))
