"""The run folder. docs/training.md describes its format, which users' scripts may rely on.

Every file and every run appears whole, by one rename, and is never changed afterwards: when a sweep is
extended, the files that summarised it move to earlier/. Whatever a kill leaves behind has a name
that starts with ".partial-", and is removed when the folder is next opened.
"""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from cfinv.errors import CfinvError, listed, worded
from cfinv.io.export import write_table
from cfinv.io.files import atomic, write_text
from cfinv.report.results import Result, jsonable
from cfinv.report.views import as_text
from estimators.sweeps.runs import Run, Trained

FORMAT = "cfinv run folder"
FORMAT_VERSION = 1

_MANIFEST = "settings.json"
_LOCK = ".lock"
_PARTIAL = ".partial-"
# The result goes first, since it marks a finished sweep.
_SUMMARIES = ("result.json", "view.json", "runs.csv", "validation.csv", "figures", "model", "labels.npz")
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._lock = FileLock(self.path / _LOCK)

    def claim(self, settings: Mapping[str, Any], provenance: Mapping[str, Any]) -> None:
        """Lock the folder, which must be empty or hold ``settings``, or a part of their runs."""
        self.check(settings)  # before anything is created in a folder that may not be ours
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise CfinvError(f"another process is training in {self.path}") from None
        is_extended = self.check(settings)
        for partial in [*self.path.glob(f"{_PARTIAL}*"), *self.path.glob(f"*/{_PARTIAL}*")]:
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink()
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "settings": settings, **provenance}
        if is_extended:
            earlier = self.path / "earlier" / str(len(self._earlier()) + 1)
            earlier.mkdir(parents=True)
            shutil.copy(self.path / _MANIFEST, earlier)
            for path in filter(Path.exists, map(self.path.joinpath, _SUMMARIES)):
                path.rename(earlier / path.name)
            write_text(self.path / _MANIFEST, _json(manifest))
        self.add_json(_MANIFEST, manifest)

    def settings(self) -> dict[str, Any]:
        """The settings of the folder's sweep."""
        if not (self.path / _MANIFEST).is_file():
            raise CfinvError(f"{self.path} is not a run folder: it has no {_MANIFEST}")
        try:
            found = self.read_json(_MANIFEST)
            version, settings = found["format_version"], dict(found["settings"])
        except (ValueError, KeyError, TypeError):
            raise CfinvError(f"{self.path / _MANIFEST} is not the settings file of a run folder") from None
        if version != FORMAT_VERSION:
            raise CfinvError(
                f"{self.path} has format version {version}, and this cfinv reads {FORMAT_VERSION}"
            )
        return settings

    def stored_strengths(self) -> dict[str, list[float]]:
        """The strengths of each method in the folder's sweep, if it has one."""
        with self.reading():
            methods = self.settings().get("methods", {}) if (self.path / _MANIFEST).exists() else {}
            return {name: list(map(float, own["strengths"])) for name, own in methods.items()}

    @contextmanager
    def reading(self, part: Path | None = None, advice: str = "") -> Iterator[None]:
        """Turns whatever a damaged file raises into an error that names it."""
        try:
            yield
        except CfinvError:
            raise
        except _DAMAGE as error:
            raise CfinvError(
                f"{part or self.path} is damaged ({type(error).__name__}: {error!s:.200}){advice}"
            ) from error

    def read_json(self, name: str | Path) -> Any:
        return json.loads((self.path / name).read_bytes())

    def read_arrays(self, name: str | Path) -> dict[str, np.ndarray]:
        with (self.path / name).open("rb") as file:
            return dict(np.load(file, allow_pickle=False))

    def close(self) -> None:
        self._lock.release()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Closes the folder afterwards, and says after Ctrl-C how to go on."""
        try:
            yield
        except KeyboardInterrupt as stop:
            stop.add_note(
                f"The run folder keeps the finished runs, and the same {worded('call', 'command')} resumes "
                "it."
            )
            raise
        finally:
            self.close()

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
        own = Path("runs", run.key)
        with self.reading(self.path / own, "; delete it to train that run again"):
            record, predictions = self.read_json(own / "run.json"), self.read_arrays(own / "predictions.npz")
            return Trained(run, predictions, record["train_rows"], record["train_seconds"])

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
        if not (self.path / "result.json").exists():
            self.add_json("view.json", as_text(result.view()))
        self.add_json("result.json", result.to_dict() | paths)

    def stored_result(self) -> dict[str, Any]:
        """The result of a finished folder, or nothing."""
        with suppress(OSError, ValueError, TypeError):
            return dict(self.read_json("result.json"))
        return {}

    def export(self, run: Run) -> Path:
        """Copy the model of ``run`` to ``model``, unless there is one."""
        source, target = self.run_path(run) / "model", self.path / "model"
        if target.exists() and self.stored_result().get("chosen", vars(run)) != vars(run):
            raise CfinvError(
                f"{target} is the choice of the release that ran this folder, and this one would choose "
                f"{run.key}; {worded('estimators.show', 'cfinv show')} opens it as it is"
            )
        if target.exists():
            return target
        for earlier in self._earlier():  # the copies under runs/ may have been deleted since
            if not source.is_dir() and RunFolder(earlier).stored_result().get("chosen") == vars(run):
                source = earlier / "model"
        if not source.is_dir():
            source = self.run_path(run) / "model"
            raise CfinvError(f"{source} is missing; delete {source.parent}, and that run is trained again")
        with _whole_folder(target) as partial:
            shutil.copytree(source, partial, dirs_exist_ok=True)
        return target

    def _earlier(self) -> list[Path]:
        return list(self.path.glob("earlier/[0-9]*"))

    def check(self, settings: Mapping[str, Any]) -> bool:
        """Whether ``settings`` extend the folder's sweep. Any other difference is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise CfinvError(f"{self.path} is a file; the output must be a folder")
        if not (self.path / _MANIFEST).exists():
            if any(each.name != _LOCK and not each.name.startswith(_PARTIAL) for each in self.path.glob("*")):
                raise CfinvError(f"{self.path} is neither empty nor a run folder; choose another")
            return False
        before, now = self.settings(), json.loads(_json(settings))
        with self.reading():
            grown = before | {
                name: max(before[name], now[name]) for name in {"seeds"} & before.keys() & now.keys()
            }
            if "methods" in before.keys() & now.keys():
                if lacking := before["methods"].keys() - now["methods"].keys():
                    raise CfinvError(
                        f"{self.path} also has the method {listed(sorted(lacking))}, so this command cannot "
                        f"resume it. {worded('estimators.show', 'cfinv show')} opens its finished runs; to "
                        "train more, name its methods too, or choose another folder"
                    )
                grown["methods"] = {
                    name: before["methods"].get(name, own) | {"strengths": own["strengths"]}
                    for name, own in now["methods"].items()
                }
        if changes := "; ".join(islice(_differences(grown, now), 3)):
            raise CfinvError(
                f"{self.path} has other settings ({changes}); choose another folder. "
                f"{worded('estimators.show', 'cfinv show')} still opens this one's finished runs"
            )
        return before != now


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
