"""Which methods a text sweep trains when none is named, and the folders that hold screened runs."""

import os
from collections.abc import Iterable
from dataclasses import field, make_dataclass, replace
from typing import Any

from cfinv.errors import CfinvError, listed, option, worded
from estimators.cells import comparable
from estimators.mitigation.methods import Method, resolve
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.runs import ERM, Strengths
from textexp.training.loop.estimated_pairs import can_estimate
from textexp.training.methods import TEXT_METHODS, EstimatedPairing
from textexp.training.task import Task

SCREENED = ("screened-marginal", "screened-conditional")
Grids = dict[str, tuple[float, ...]]


def default_grids(task: Task, has_pairs: bool = False, terms_only: bool = False) -> Grids:
    """Each default method with its strengths. A run on pairs costs up to two plain ones; all cost 7 at most.

    ``has_pairs`` says that training may use real counterfactuals. With ``terms_only``, Z is no more than
    which of some interchangeable terms a text has.
    """
    train, penalty = task.train, task.structure.signature
    if has_pairs:
        if terms_only or not comparable(penalty, y=train.y, z=train.z):
            return {ERM: (), "pairing": (3.0, 15.0, 75.0)}
        return {ERM: (), "reweighting": (), penalty: (32.0,), "pairing": (5.0, 50.0)}
    grids: Grids = {ERM: (), "reweighting": (), penalty: (32.0,)}
    if penalty == "marginal":  # reweighting would make the causes of Y depend on Z
        grids = {ERM: (), penalty: (32.0, 128.0)}
    if can_estimate(y=train.y, z=train.z):
        grids[EstimatedPairing.name] = EstimatedPairing.strengths
    return grids


def methods_to_train(
    methods: Iterable[str | Method] | None, strengths: Strengths | None, default: Grids, out: Any
) -> tuple[list[Method], Strengths | None]:
    """The methods and strengths that were asked for, or else the ``default`` ones.

    For a finished folder with screened runs they are its own, so the call that wrote it still reads it.
    """
    given = None if methods is None else [methods] if isinstance(methods, str) else list(methods)
    stored = _screened_folder(out)
    if stored and (given is None or {ERM, *given} >= set(stored)):
        kept = {name: _stand_in(name, own) for name, own in stored.items() if name in SCREENED}
        grids = {name: own["strengths"] for name, own in stored.items() if any(own["strengths"])}
        return resolve(given or stored, {**TEXT_METHODS, **kept}), grids if strengths is None else strengths
    if given is None and strengths is None:
        strengths = {name: grid for name, grid in default.items() if grid}
    return text_methods(default if given is None else given), strengths


def text_methods(methods: Iterable[str | Method]) -> list[Method]:
    given = [methods] if isinstance(methods, str) else list(methods)
    if removed := [name for name in given if name in SCREENED]:
        raise CfinvError(
            f"the method {removed[0]!r} was removed, since it deleted words that the label needs. Leave out "
            f"{option('methods')}, or name {EstimatedPairing.name!r}"
        )
    return resolve(given, TEXT_METHODS)


def for_task(method: Method, task: Task) -> Method:
    """``method`` with what it leaves to the task's structure filled in."""
    if isinstance(method, EstimatedPairing) and method.within_labels is None:
        return replace(method, within_labels=task.structure.signature == "conditional")
    return method


def refuse_more_screening(out: str | os.PathLike[str], wanted: Iterable[Any]) -> None:
    """A folder with screened runs is read as it is: none of the runs ``wanted`` may be missing from it."""
    folder = RunFolder(out)
    if missing := [run for run in wanted if not folder.run_path(run).is_dir()]:
        keys = [run.key for run in sorted(missing, key=lambda run: run.method not in SCREENED)]
        raise CfinvError(
            f"{folder.path} cannot resume or grow: it was begun with screening, which was removed, and lacks "
            f"{listed(keys, 4)}. Keep the folder as it is: {worded('estimators.show', 'cfinv show')} reports "
            f"its finished runs, and their models stay under runs/. To train with today's methods, give "
            f"another {option('out')}"
        )


def _screened_folder(out: Any) -> dict[str, Any]:
    """The stored methods of the folder ``out``, if one of them screens."""
    if out is None or RunFolder(out).stored_strengths().keys().isdisjoint(SCREENED):
        return {}
    return dict(RunFolder(out).settings()["methods"])


def _stand_in(name: str, stored: dict[str, Any]) -> Method:
    """A method with the stored name and options, which is never trained."""
    options = [(key, float, field(default=value)) for key, value in stored["options"].items()]
    namespace = {"name": name, "strengths": tuple(stored["strengths"]), "objective": lambda *_: None}
    return make_dataclass("Screened", options, bases=(Method,), namespace=namespace, frozen=True)()
