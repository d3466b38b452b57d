"""An endpoint's replies on disk, so that a run that was killed pays for nothing twice."""

import hashlib
import json
import os
import sqlite3
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cfinv.errors import CfinvError, option
from textexp.backends.prompted.replies import Reply

# The model behind a name may be replaced, so replies that nobody asked to keep do not last.
_SECONDS_KEPT_BY_DEFAULT = 24 * 3600


class ReplyCache:
    """One SQLite file, which threads and processes may share. A request is stored only as its hash."""

    def __init__(self, folder: str | os.PathLike[str] | bool) -> None:
        path: str | Path = ":memory:"
        self._lock = threading.Lock()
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
        self._lifetime = _SECONDS_KEPT_BY_DEFAULT if folder is True else float("inf")

    def get(self, request: Any) -> Reply | None:
        with self._lock:
            found = self._store.execute("SELECT reply FROM replies WHERE request = ?", [_hash(request)])
            row = found.fetchone()
        return None if row is None else Reply(**json.loads(row[0]))

    def put(self, request: Any, reply: Reply) -> None:
        row = _hash(request), json.dumps(asdict(reply)), time.time() + self._lifetime
        with self._lock:
            self._store.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)

    def close(self) -> None:
        with self._lock:
            self._store.close()


def _hash(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
