"""A file as bytes or as text, whatever its compression and encoding."""

import builtins
import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

from cfinv.errors import CfinvError

_HEAD_BYTES = 2**27
_BLOCK_BYTES = 2**18
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def decode(data: bytes, name: object) -> str:
    """The text of the file ``name``, saved as UTF-8, UTF-16 or Windows-1252."""
    return data.decode(_encoding(data, name))


def _encoding(data: bytes, name: object) -> str:
    # Valid UTF-8 is no accident, but the library's statistics can prefer Windows-1252 for a short file.
    if b"\0" not in data[:4]:
        with contextlib.suppress(UnicodeDecodeError):
            data.decode()
            return "utf-8-sig"
    import charset_normalizer

    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise CfinvError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return match.encoding


class Source:
    """A file that can be read from its start many times. A small one is decompressed only once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.exists() or self.path.is_dir():
            raise CfinvError(
                f"{path} {'is a folder, not a file' if self.path.exists() else 'does not exist'}"
            )
        self._is_plain = self.path.is_file() and self.path.suffix.lower() not in (*_DECOMPRESSORS, ".zip")
        self._content: builtins.bytes | None = None
        if not self._is_plain:  # a pipe, too, can be read only once
            head = b"".join(self._head())
            self._content = head if len(head) < _HEAD_BYTES else None
        with self.bytes() as stream:
            self.start = stream.read(16)

    def _head(self) -> Iterator[builtins.bytes]:
        with self.bytes() as stream:
            yield from islice(iter(lambda: stream.read(_BLOCK_BYTES), b""), _HEAD_BYTES // _BLOCK_BYTES)

    def bytes(self) -> IO[builtins.bytes]:
        if self._content is not None:
            return io.BytesIO(self._content)
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            return _DECOMPRESSORS[suffix](self.path) if suffix in _DECOMPRESSORS else self.path.open("rb")
        with zipfile.ZipFile(self.path) as archive:
            names = [
                name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"
            ]
            if len(names) != 1:
                raise CfinvError(f"{self.path} holds {len(names)} files; unpack the one to read")
            return archive.open(names[0])

    def for_arrow(self) -> Any:
        """The bytes as a stream that Arrow's threads can read without Python, where there is one."""
        import pyarrow as pa

        if self._content is not None:
            return pa.BufferReader(self._content)
        return pa.OSFile(os.fspath(self.path)) if self._is_plain else self.bytes()

    @cached_property
    def encoding(self) -> str:
        if all(block.isascii() for block in self._head()) and b"\0" not in self.start[:4]:
            return "utf-8"
        head = b"".join(self._head())
        return _encoding(head if len(head) < _HEAD_BYTES else head.rpartition(b"\n")[0], self.path)

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.bytes(), self.encoding, newline="")

    def substitute(self, text: str) -> None:
        """From now on, read ``text`` in place of the file's content."""
        self._content, self.encoding = text.encode(), "utf-8"

    def blocks(self) -> Iterator[builtins.bytes]:
        """Whole lines, many at a time, in an encoding that extends ASCII."""
        is_wide = self.encoding.startswith(("utf_16", "utf_32"))
        stream: Any = self.text() if is_wide else self.bytes()
        with stream:
            while block := stream.read(_BLOCK_BYTES) + stream.readline():
                yield (block.encode() if is_wide else block).removeprefix(codecs.BOM_UTF8)

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte of ``blocks``."""
        line = 1
        for block in self.blocks():
            line += block.count(b"\n" if b"\n" in block else b"\r", 0, offset)
            if (offset := offset - len(block)) < 0:
                break
        return line

    def is_longer_than(self, size: int) -> bool:
        with self.bytes() as stream:
            stream.seek(size)
            return bool(stream.read(1))
