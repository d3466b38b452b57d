"""Finding a corpus's files, and the columns in them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cfinv.errors import CfinvError, option

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx"}


def files(paths: Paths) -> list[Path]:
    """The files named. A folder stands for the tables directly in it, in alphabetical order."""
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        inside = sorted(filter(_is_table, path.iterdir())) if path.is_dir() else [path]
        if not inside:
            raise CfinvError(f"the folder {path} holds no table ({', '.join(sorted(_TABLE_SUFFIXES))})")
        if not inside[0].exists():
            raise CfinvError(f"there is no file {path}")
        found += inside
    return found


def _is_table(path: Path) -> bool:
    is_aside = path.name.lower().startswith((".", "readme", "license"))
    return path.is_file() and not is_aside and bool(_TABLE_SUFFIXES & set(Path(path.name.lower()).suffixes))


def no_column(path: Path, role: str, usual: Iterable[str], present: Iterable[object]) -> CfinvError:
    """The error for a file in which none of the ``usual`` names for ``role`` holds anything."""
    return CfinvError(
        f"{path} has no {role} under the usual names ({', '.join(usual)}); "
        f"choose a column with {option(role)} from: {', '.join(map(str, present))}"
    )
