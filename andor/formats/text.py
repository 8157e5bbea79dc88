"""From a path to lines of text."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path

from andor_runtime.errors import DataError

Source = str | os.PathLike[str]
UTF8 = "utf-8-sig"


def name_of(source: Source) -> str:
    """What messages call a source."""
    return "<stdin>" if source == "-" else os.fspath(source)


def extension(source: Source) -> str:
    """In lower case, and looking through `.gz`."""
    return Path(os.fspath(source).lower().removesuffix(".gz")).suffix


def read_lines(source: Source, encoding: str = UTF8) -> list[str]:
    """The lines of a file, which may be gzipped, or of standard input for `-`."""
    name = name_of(source)
    data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    try:
        text = (gzip.decompress(data) if name.lower().endswith(".gz") else data).decode(encoding)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{name}: not a gzip file, or a damaged one: {error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{name}:{line}: not {encoding.removesuffix('-sig')} text; save it as UTF-8, or name the encoding of"
            " a data file with --encoding"
        ) from None
    # Unlike `splitlines`, this leaves alone the Unicode separators that a token may hold.
    return io.StringIO(text, newline=None).read().split("\n")
