"""An endpoint's replies on disk, so that a run that was killed pays for nothing twice.

The model behind a name may be replaced. So unless the user names a folder, replies serve only the run that
asked for them, or that same run when it is started again, and they are deleted when it finishes.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cfinv.errors import CfinvError, option
from textexp.backends.prompted.replies import Reply

_SECONDS_TO_RESUME = 24 * 3600


@dataclass
class _Run:
    """One analysis, which may ask in several rounds. It is named after the requests of its first."""

    name: str = ""


_RUN = ContextVar[_Run | None]("run", default=None)


@contextmanager
def resumable() -> Iterator[_Run]:
    """Marks one run, as a block or a decorator. One within another is part of it."""
    if run := _RUN.get():
        yield run
        return
    token = _RUN.set(run := _Run())
    try:
        yield run
    except KeyboardInterrupt as stop:
        if run.name:
            stop.add_note("The replies so far are kept for a day, so running it again resumes it.")
        raise
    finally:
        _RUN.reset(token)
    if run.name:
        with closing(ReplyCache(True, run.name)) as cache:
            cache.clear()


@contextmanager
def reply_cache(folder: str | os.PathLike[str] | bool, requests: Any) -> Iterator["ReplyCache"]:
    """The cache for a round of ``requests``, which is a run by itself if it is part of none."""
    with resumable() as run:
        if folder is True:
            run.name = run.name or _hash(requests)
        with closing(ReplyCache(folder, run.name if folder is True else "")) as cache:
            yield cache


class ReplyCache:
    """One SQLite file, which threads and processes may share. A request is stored only as its hash."""

    def __init__(self, folder: str | os.PathLike[str] | bool, run: str) -> None:
        path: str | Path = ":memory:"
        self._lock, self._run = threading.Lock(), run
        try:
            if folder is not False:
                home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
                path = (home / "cfinv" if folder is True else Path(folder).expanduser()) / "replies.sqlite"
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._store = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._store.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, reply TEXT, expires REAL)"
            )
            self._store.execute("DELETE FROM replies WHERE expires < ?", [time.time()])
        except (sqlite3.Error, OSError) as error:
            raise CfinvError(
                f"cannot use the cache {path}: {error}; choose another folder with {option('cache')}"
            ) from error
        self._lifetime = _SECONDS_TO_RESUME if folder is True else float("inf")

    def get(self, request: Any) -> Reply | None:
        with self._lock:
            found = self._store.execute("SELECT reply FROM replies WHERE request = ?", [self._key(request)])
            row = found.fetchone()
        return None if row is None else Reply(**json.loads(row[0]))

    def put(self, request: Any, reply: Reply) -> None:
        row = self._key(request), json.dumps(vars(reply)), time.time() + self._lifetime
        with self._lock:
            self._store.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)

    def clear(self) -> None:
        """Deletes the replies of this run."""
        with self._lock:
            self._store.execute("DELETE FROM replies WHERE request GLOB ?", [f"{self._run}?*"])

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _key(self, request: Any) -> str:
        return self._run + _hash(request)


def _hash(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
