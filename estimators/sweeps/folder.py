"""The run folder. docs/training.md describes its format, which users' scripts may rely on.

Every file and every run appears whole, by one rename, and is never changed afterwards. Whatever a kill
leaves behind has a name that starts with ".partial-", and is removed when the folder is next opened.
"""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from cfinv.errors import CfinvError
from cfinv.io.export import write_table
from cfinv.io.files import atomic
from cfinv.report.results import Result, jsonable
from estimators.sweeps.runs import Run, Trained

FORMAT = "cfinv run folder"
FORMAT_VERSION = 1

_MANIFEST = "settings.json"
_LOCK = ".lock"
_PARTIAL = ".partial-"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._lock = FileLock(self.path / _LOCK)

    def claim(self, settings: Mapping[str, Any], provenance: Mapping[str, Any]) -> None:
        """Lock the folder, which must be empty or hold the same ``settings``; ``provenance`` may differ."""
        self._check(settings)  # before anything is created in a folder that may not be ours
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise CfinvError(f"another process is training in {self.path}") from None
        self._check(settings)
        for partial in [*self.path.glob(f"{_PARTIAL}*"), *self.path.glob(f"*/{_PARTIAL}*")]:
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink()
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "settings": settings, **provenance}
        self.add_json(_MANIFEST, manifest)

    def close(self) -> None:
        self._lock.release()

    def run_path(self, run: Run) -> Path:
        return self.path / "runs" / run.key

    def add_run(self, trained: Trained) -> None:
        record = {name: getattr(trained, name) for name in ("train_rows", "train_seconds", "environment")}
        with _whole_folder(self.run_path(trained.run)) as partial:
            (partial / "run.json").write_text(_json(vars(trained.run) | record), encoding="utf-8")
            np.savez(partial / "predictions.npz", **trained.predictions)  # type: ignore[arg-type]
            if trained.model is not None:
                trained.model.save(partial / "model")

    def read_run(self, run: Run) -> Trained:
        path = self.run_path(run)
        try:
            record = json.loads((path / "run.json").read_bytes())
            with (path / "predictions.npz").open("rb") as file:
                predictions = dict(np.load(file, allow_pickle=False))
            return Trained(run, predictions, record["train_rows"], record["train_seconds"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise CfinvError(f"{path} is damaged ({error}); delete it to train that run again") from error

    def add_file(self, name: str, write: Callable[[Path], object]) -> None:
        """Write the file ``name`` unless it is there."""
        if not (self.path / name).exists():
            with atomic(self.path / name) as partial:
                write(partial)

    def add_json(self, name: str, content: Any) -> None:
        self.add_file(name, lambda path: path.write_text(_json(content), encoding="utf-8"))

    def conclude(self, result: Result, figures: Mapping[str, Any], **tables: pd.DataFrame) -> None:
        """Write the figures, the tables and last the result, whose paths become relative to the folder."""
        import matplotlib.pyplot as plt

        for name, figure in figures.items():
            self.add_file(f"figures/{name}.png", figure.savefig)
            plt.close(figure)
        for name, table in tables.items():
            if not (path := self.path / f"{name}.csv").exists():
                write_table(pd.json_normalize(table.to_dict("records")), path)
        paths = {name: value.name for name, value in vars(result).items() if isinstance(value, Path)}
        self.add_json("result.json", result.to_dict() | paths)

    def stored_result(self) -> dict[str, Any]:
        """The result of a finished folder, or nothing."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / "result.json").read_bytes()))
        return {}

    def export(self, run: Run) -> Path:
        """Copy the model of ``run`` to ``model``, unless there is one."""
        source, target = self.run_path(run) / "model", self.path / "model"
        if target.exists():
            return target
        if not source.is_dir():
            raise CfinvError(f"{source} is missing; delete {source.parent}, and that run is trained again")
        with _whole_folder(target) as partial:
            shutil.copytree(source, partial, dirs_exist_ok=True)
        return target

    def _check(self, settings: Mapping[str, Any]) -> None:
        manifest = self.path / _MANIFEST
        if self.path.exists() and not self.path.is_dir():
            raise CfinvError(f"{self.path} is a file; the output must be a folder")
        if not manifest.exists():
            if any(each.name != _LOCK and not each.name.startswith(_PARTIAL) for each in self.path.glob("*")):
                raise CfinvError(f"{self.path} is neither empty nor a run folder; choose another")
            return
        try:
            found = json.loads(manifest.read_bytes())
            version, before = found["format_version"], dict(found["settings"])
        except (ValueError, KeyError, TypeError):
            raise CfinvError(f"{manifest} is not the settings file of a run folder; choose another") from None
        if version != FORMAT_VERSION:
            raise CfinvError(f"{self.path} has format version {version}, and cfinv writes {FORMAT_VERSION}")
        if changes := "; ".join(islice(_differences(before, json.loads(_json(settings))), 3)):
            raise CfinvError(f"{self.path} has other settings ({changes}); choose another folder")


def _differences(before: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), f"{name}.{key}".lstrip("."))
    elif before != now:
        yield f"{name} differs" if "sha256" in name else f"{name} was {before} and is now {now}"


def _json(content: Any) -> str:
    return json.dumps(jsonable(content), indent=2, allow_nan=False) + "\n"


@contextmanager
def _whole_folder(target: Path) -> Iterator[Path]:
    partial = target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:8]}")
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
