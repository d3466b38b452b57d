"""A file as bytes or as text, whatever its compression and encoding."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from cfinv.errors import CfinvError

_HEAD_BYTES = 2**27
_BLOCK_BYTES = 2**20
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
        # In blocks, since one read would reserve the whole limit even for a small file.
        with self._decompressed() as stream, io.BytesIO() as head:
            while block := stream.read(min(_BLOCK_BYTES, _HEAD_BYTES - head.tell())):
                head.write(block)
            self.head = head.getvalue()
        self.is_whole = len(self.head) < _HEAD_BYTES

    def _decompressed(self) -> IO[bytes]:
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

    @cached_property
    def encoding(self) -> str:
        return _encoding(self.head if self.is_whole else self.head.rpartition(b"\n")[0], self.path)

    def bytes(self) -> IO[bytes]:
        return io.BytesIO(self.head) if self.is_whole else self._decompressed()

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.bytes(), self.encoding, newline="")

    def is_longer_than(self, size: int) -> bool:
        with self.bytes() as stream:
            stream.seek(size)
            return bool(stream.read(1))
