"""A file's bytes: unpacked, held to the size limit, and decoded."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from lacuna_client import limits
from lacuna_client.errors import Invalid, TooLarge

LINE_LENGTH = 2**24  # characters
COLUMNS = 2_000

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += [*(f"cp{page}" for page in (*range(1250, 1257), 874, 932, 949)), "gb18030", "big5hkscs"]
_BLOCK = 2**16
_FAIR_SAMPLE = 2**26  # unpacked bytes after which an archive's ratio foretells its size


def check_size(size: float, share: float = 1) -> None:
    """Refuse a file whose first `share` has unpacked to `size` bytes, as soon as that shows it too large."""
    if size > limits.FILE_BYTES or (size > _FAIR_SAMPLE and 0.9 * size / share > limits.FILE_BYTES):
        raise TooLarge(
            f"The file is larger than {limits.FILE_BYTES / 2**30:g} GiB, unpacked. Split it into several."
        )


class Source:
    """An open file, which may be read many times."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        check_size(self._size)
        file.seek(0)
        self.packed = file.read(2) == b"\x1f\x8b"
        self.head = self.binary().read(_BLOCK)
        # ASCII reads the same in every encoding, so the sample is the first block of anything else.
        sample = b""
        for block in self._blocks():
            if not sample and not block.isascii():
                sample = block
        self.encoding = encoding or _detect(sample or self.head)
        self.notes = [] if encoding else _guess_notes(sample, self.encoding)

    @property
    def fraction(self) -> float:
        """How far the reading has come."""
        return self._file.tell() / self._size

    def binary(self) -> BinaryIO:
        self._file.seek(0)
        return cast(BinaryIO, gzip.GzipFile(fileobj=self._file)) if self.packed else self._file

    def seekable(self) -> BinaryIO:
        """For Parquet and xlsx, which are read from their end."""
        return io.BytesIO(self.binary().read()) if self.packed else self.binary()

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The text with its line ends as they are. Undecodable bytes are left for `decoded` to find."""
        stream = io.TextIOWrapper(self.binary(), self.encoding, "surrogateescape", newline="")
        try:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            yield stream
        except UnicodeError:
            raise Invalid(f"The file is not {self.encoding} text throughout. Set --encoding.") from None
        finally:
            if not stream.closed:
                stream.detach()

    def _blocks(self) -> Iterator[bytes]:
        stream, unpacked = self.binary(), 0
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            unpacked += len(block)
            check_size(unpacked, self.fraction)
            yield block


def _detect(sample: bytes) -> str:
    """Ids and headers would drown the few words that tell. The commonest code page counts double."""
    if sample.isascii() and b"\0" not in sample:
        return "ascii"
    import chardet  # it takes a tenth of a second to load its models

    words = b" ".join(word for word in re.split(rb"[\0-/:-?]+", sample) if not word.isascii())
    guesses = chardet.detect_all(sample if b"\0" in sample else words or sample, include_encodings=_ENCODINGS)
    best = max(guesses, key=lambda guess: guess["confidence"] * (1 + (guess["encoding"] == "Windows-1252")))
    return best["encoding"] or "utf-8"


def _guess_notes(sample: bytes, encoding: str) -> list[str]:
    """Nothing in a file proves its code page, so show the user what this one makes of it."""
    words = re.findall(r"[A-Za-z]*[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
    if encoding.lower().startswith("utf") or not words:
        return []
    examples = ", ".join(map(repr, list(dict.fromkeys(words))[:5]))
    return [f"The encoding is a guess, which gives {examples}. If that is wrong, set --encoding."]


def decoded(text: str, line: int) -> str:
    """`text`, which starts on `line`, provided that all its bytes were decoded."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line += text.count("\n", 0, error.start)
        raise Invalid(
            f"Line {line} has bytes that are not text in the file's encoding. Mend it, or set --encoding."
        ) from None
    return text


@contextmanager
def open_source(path: Path, encoding: str | None) -> Iterator[Source]:
    if not path.is_file():
        raise Invalid(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    try:
        with path.open("rb") as file:
            yield Source(file, encoding)
    except PermissionError as error:
        raise Invalid(f"{error.filename} cannot be opened: {error.strerror}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid(f"The gzip file is damaged or cut short: {error}.") from None
