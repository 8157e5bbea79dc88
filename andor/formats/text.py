"""From a path or a pipe to lines of text, as they arrive; and from bytes to a file that is whole or absent."""

import codecs
import gzip
import io
import os
import select
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from andor_runtime.cache import replacing
from andor_runtime.errors import DataError, in_units

type Source = str | os.PathLike[str]
UTF8 = "utf-8"
BATCH = 1 << 20  # Bytes: enough that the cost of a call to the model does not show.
_PAUSE, _LONGEST_WAIT = 0.005, 0.2  # Seconds. A pipe that pauses, or that trickles, ends a batch early.
_HARMLESS, _GREATEST_RATIO = 32 << 20, 500  # Real data packs by 3 to 50 times, and nothing by more than 1,032.


def name_of(source: Source) -> str:
    """What messages call a source."""
    return "<stdin>" if source == "-" else os.fspath(source)


def extension(source: Source) -> str:
    """In lower case, and looking through `.gz`."""
    return Path(os.fspath(source).lower().removesuffix(".gz")).suffix


def shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}…"


def brief(text: str) -> str:
    return repr(shortened(text))


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS, _GREATEST_RATIO * packed):
        raise DataError(
            f"{name}: {in_units(packed)} of it unpack to {in_units(unpacked)}, over {_GREATEST_RATIO} times as much;"
            " if that is really your data, store it without compression"
        )


class _Counted(io.RawIOBase):
    """A pipe cannot tell how much of it has been read."""

    def __init__(self, file: Any) -> None:
        self._file, self.count = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.count += (count := int(self._file.readinto1(buffer)))
        return count

    def has_more(self, since: float) -> bool:
        """Whether it is worth reading on, for a batch that began at that time."""
        if self._file.seekable():
            return True
        try:
            return time.monotonic() < since + _LONGEST_WAIT and bool(select.select([self._file], [], [], _PAUSE)[0])
        except OSError:  # Windows cannot wait on a pipe.
            return False


def byte_blocks(source: Source, size: int = BATCH) -> Iterator[tuple[bytes, bool]]:
    """A file, or standard input for `-`, unpacked if it is gzipped. Each block tells whether it is the last."""
    name, unpacked = name_of(source), 0
    with ExitStack() as stack:
        raw = _Counted(sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb")))
        buffered = io.BufferedReader(raw)
        file = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(b"\x1f\x8b") else buffered
        try:
            while True:
                block = bytearray(part := file.read1(size))
                began = time.monotonic()
                while part and len(block) < size and raw.has_more(began):
                    block += (part := file.read1(size - len(block)))
                check_expansion(name, raw.count, unpacked := unpacked + len(block))
                yield bytes(block), not part
                if not part:
                    return
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{name}: the gzip file is damaged: {error}") from None


def line_blocks(source: Source, encoding: str = UTF8, size: int = BATCH) -> Iterator[tuple[list[str], bool]]:
    """Whole lines without their ends, some at a time. Each block tells whether it is the last."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    done, rest = 0, ""

    def not_text(before: int) -> DataError:
        return DataError(
            f"{name_of(source)}:{done + before + 1}: not {encoding} text; save it as UTF-8, or name its encoding with"
            " --encoding"
        )

    for data, is_last in byte_blocks(source, size):
        try:
            text = rest + decoder.decode(data, is_last)
        except UnicodeError as error:
            raise not_text(data.count(b"\n", 0, getattr(error, "start", 0))) from None
        if "\0" in text:
            raise not_text(text.count("\n", 0, text.index("\0")))
        # Unlike `splitlines`, this leaves alone the Unicode separators that a token may hold.
        *lines, rest = (text if done else text.removeprefix("\ufeff")).split("\n")
        done += len(lines)
        yield [*lines, rest] if is_last and rest else lines, is_last


def read_lines(source: Source, encoding: str = UTF8) -> list[str]:
    return [line for lines, _ in line_blocks(source, encoding) for line in lines]


@contextmanager
def writing(target: Source) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """Standard output for `-`. A file is gzipped if its name says so, and replaces the old one once it is whole."""
    if target == "-":
        yield sys.stdout.buffer
        return
    with replacing(path := Path(target)) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield packed
