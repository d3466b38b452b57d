"""The one rule for the files that a command writes.

A file is replaced only if we wrote it and nobody has edited it since. Any other needs ``force``, and an input
is never replaced. Our files end in a checksum, or keep it in a hidden file beside them if they allow no
comment.
"""

import os
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from cfinv.errors import CfinvError, worded
from cfinv.io.files import atomic, write_text

_COMMENTS = {
    ".toml": ("\n# Checksum, by which a later search tells whether this file was edited: ", ""),
    ".html": ("\n<!-- Checksum, by which cfinv tells whether this page was edited: ", " -->"),
}
_COMMENTS[".htm"] = _COMMENTS[".html"]


def check_output(path: str | os.PathLike[str], force: bool = False, inputs: Iterable[object] = ()) -> None:
    """Refuses ``path`` before the work starts. Those of ``inputs`` that name no file are ignored."""
    target = Path(path)
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if target.is_dir():
        raise CfinvError(f"cannot write {path}: it is a folder")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise CfinvError(f"cannot write {path}: {folder} is not a folder that you may write in")
    if not target.exists():
        return
    files = [each for each in inputs if isinstance(each, str | os.PathLike) and os.path.isfile(each)]
    if any(map(target.samefile, files)):
        raise CfinvError(f"{path} is an input, which is never replaced; choose another name")
    if not (force or _is_ours(target)):
        raise CfinvError(
            f"{path} exists and may hold your own work; choose another name, or replace it with "
            f"{worded('force=True', '--force')}"
        )


def write_output(path: str | os.PathLike[str], write: Callable[[Path], object], force: bool = False) -> None:
    """Replaces ``path``, if the rule allows it, by what ``write`` puts at the path that it is given."""
    check_output(path, force)
    target = Path(path)
    with atomic(target) as partial:
        write(partial)
        content = partial.read_bytes()
        if comment := _COMMENTS.get(target.suffix.lower()):
            partial.write_bytes(content + f"{comment[0]}{_checksum(content, True)}{comment[1]}\n".encode())
    if not comment:
        write_text(_beside(target), _checksum(content, False))


def _is_ours(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else None
    if not content:
        return content is not None
    if (comment := _COMMENTS.get(path.suffix.lower())) is None:
        return _beside(path).is_file() and _beside(path).read_bytes() == _checksum(content, False).encode()
    body, _, mark = content.replace(b"\r\n", b"\n").rpartition(comment[0].encode())
    return mark.strip() == f"{_checksum(body, True)}{comment[1]}".encode()


def _checksum(content: bytes, is_text: bool) -> str:
    """Version control may change the line ends of a text, which is no edit."""
    plain = content.replace(b"\r\n", b"\n") if is_text else content
    return f"{zlib.crc32(plain):08x}"


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.checksum")
