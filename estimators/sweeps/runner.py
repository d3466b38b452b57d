"""The one runner of sweeps: plan the runs, train those that the folder lacks, and collect them all."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from cfinv.errors import CfinvError
from cfinv.progress import progress
from cfinv.report.results import Result
from estimators.mitigation.methods import METHODS, Conditional, Method
from estimators.sweeps.choice import named_rule
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.result import Sweep
from estimators.sweeps.runs import ERM, Run, Strengths, Trained, plan

R = TypeVar("R", bound=Result)
S = TypeVar("S", bound=Sweep)
OnFirst = Callable[[Callable[[], Any]], Any]


@dataclass(frozen=True)
class SweepPlan:
    """The runs of a sweep, the method of each by name, and the rule that will choose among them."""

    runs: list[Run]
    methods: Mapping[str, Method]
    rule: str

    @classmethod
    def checked(
        cls,
        methods: Sequence[Method],
        strengths: Strengths | None,
        seeds: int,
        rule: str,
        *,
        trainer: str,
        honoured: Collection[str],
        penalty_strengths: Sequence[float] = Conditional.strengths,
        first_seed: int = 0,
    ) -> Self:
        """Refuses a method with a hook that is not ``honoured`` by ``trainer``.

        Without ``strengths``, a penalty that has no grid of its own takes ``penalty_strengths``.
        """
        named_rule(rule)
        for method in methods:
            method.check_hooks(trainer, honoured)
        stock = [each.name for each in methods if each.signature and each.strengths == Conditional.strengths]
        if strengths is None and stock:
            strengths = dict.fromkeys(stock, penalty_strengths)
        if first_seed < 0:
            raise CfinvError(f"the seed must be 0 or more, not {first_seed}")
        runs = [replace(run, seed=run.seed + first_seed) for run in plan(methods, strengths, seeds)]
        known = {ERM: METHODS[ERM]} | {method.name: method for method in methods}
        return cls(runs, {run.method: known[run.method] for run in runs}, rule)

    def settings(self) -> dict[str, Any]:
        """The plan as the run folder records it."""
        grids = {name: sorted({r.strength for r in self.runs if r.method == name}) for name in self.methods}
        methods = {name: {"strengths": grid, "options": self.methods[name]} for name, grid in grids.items()}
        return {"methods": methods, **seed_settings({run.seed for run in self.runs}), "rule": self.rule}

    def joined(self, stored: Mapping[str, Sequence[float]]) -> Self:
        """The plan with the strengths that a folder has for its methods too, so that none is left behind."""
        seeds = sorted({run.seed for run in self.runs})
        more = [
            Run(name, each, seed) for seed in seeds for name in self.methods for each in stored.get(name, ())
        ]
        return replace(self, runs=list(dict.fromkeys([*self.runs, *more])))


def seed_settings(seeds: Collection[int]) -> dict[str, int]:
    """Consecutive seeds as a run folder records them. The first is 0 unless it says otherwise."""
    return {"seeds": len(seeds)} | ({"first_seed": min(seeds)} if min(seeds) else {})


@dataclass(frozen=True, eq=False)
class SweepRecord:
    """What the folder ``out`` keeps beside the runs. A resumed sweep must match its ``settings``."""

    out: str | os.PathLike[str]
    settings: Mapping[str, Any]
    labels: Mapping[str, Any]
    provenance: Mapping[str, Any] = field(default_factory=dict)


def run_sweep(
    planned: SweepPlan,
    train: Callable[[list[Run]], Iterable[Trained]],
    collect: Callable[[Iterable[Trained]], S],
    record: SweepRecord | None,
    on_first: OnFirst = operator.call,
) -> S:
    """``collect`` every planned run. With a ``record``, ``train`` gets only those that its folder lacks.

    Where several processes train together, ``on_first`` runs an action in one and gives all its value.
    """
    if record is None:
        return collect(train(planned.runs))
    folder = RunFolder(record.out)
    planned = planned.joined(on_first(folder.stored_strengths))

    def begin() -> list[Run]:
        folder.claim({**record.settings, **planned.settings()}, record.provenance)
        folder.add_file("labels.npz", lambda path: np.savez_compressed(path, **record.labels))
        return [run for run in planned.runs if not folder.run_path(run).is_dir()]

    def conclude() -> S:
        sweep = collect(map(folder.read_run, planned.runs))
        folder.conclude(sweep, sweep.named_figures(), runs=sweep.runs, validation=sweep.validation)
        return sweep

    with folder.in_use():
        for trained in train(pending) if (pending := on_first(begin)) else ():
            on_first(partial(folder.add_run, trained))
        return on_first(conclude)


def run_parts(
    parts: Mapping[str, Callable[[], Any]],
    collect: Callable[[list[Any]], R],
    out: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    figure: str,
    on_first: OnFirst = operator.call,
) -> R:
    """The same for work that is no sweep: ``collect`` the JSON data that each of the ``parts`` computes.

    The folder ``out`` keeps each part as NAME.json, and never runs it again. It ends with the result's
    table as runs.csv, its plot as figures/FIGURE.png, and result.json.
    """
    if out is None:
        return collect([compute() for compute in progress(parts.values(), "runs")])
    folder = RunFolder(out)

    def begin() -> list[str]:
        folder.claim(settings, {})
        return [name for name in parts if not (folder.path / f"{name}.json").exists()]

    def conclude() -> R:
        result = collect([folder.read_json(f"{name}.json") for name in parts])
        folder.conclude(result, {figure: result.plot()}, runs=result.to_frame())
        return result

    with folder.in_use():
        for name in progress(on_first(begin), "runs"):
            on_first(partial(folder.add_json, f"{name}.json", parts[name]()))
        return on_first(conclude)
