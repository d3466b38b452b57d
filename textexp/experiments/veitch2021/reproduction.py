"""All four experiments of the paper from one command: check the files, estimate the time, and run."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cfinv.errors import located, option
from cfinv.report.phrases import counted
from cfinv.report.plotting import BLUE, Figure, subplots
from cfinv.report.results import Basis, Result, jsonable
from cfinv.report.views import ReportTable, View
from estimators.mitigation.methods import METHODS, Method
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.runner import run_parts, seed_settings
from estimators.sweeps.runs import ERM, plan
from textexp.experiments.options import VEITCH, ExperimentOptions, steps_of
from textexp.experiments.veitch2021.claims import PaperClaims
from textexp.experiments.veitch2021.comparison import PreparedExperiment, prepare
from textexp.experiments.veitch2021.downloads import PaperFiles
from textexp.training.duration import least_seconds
from textexp.training.loop.processes import Processes

_FIGURES = (
    "The paper's Figure 2 is synthetic/figures/stress.png in the run folder, Figures 3 and 5 are stress.png "
    "and domains.png of anti-causal and causal, and Figure 6 is mnli/figures/groups.png."
)
_PLACEMENT = ("out", "seeds", "seed", "device", "ray_address", "ray_gpus", "ray_cpus", "dry_run")
_FILES = ("data", "metadata", "split_file")


@dataclass(frozen=True, eq=False)
class ReproductionPlan(Result):
    """What ``cfinv experiment paper`` would train.

    Attributes:
        device: Where the steps were timed.
        experiments: Each one's training rows, the runs still to make, and their estimated seconds.
        stops_early: Training ends by early stopping, so the seconds are for the fewest epochs it can take.
        notes: Which files were read, and what Y is in the anti-causal experiment.
        dry_run: No training follows.
    """

    device: str
    experiments: Mapping[str, Mapping[str, Any]]
    stops_early: bool
    notes: Sequence[str] = ()
    dry_run: bool = True

    basis = Basis.ESTIMATED

    def view(self) -> View:
        runs, seconds = (sum(own[key] for own in self.experiments.values()) for key in ("runs", "seconds"))
        headline = (
            f"The files are in order. The {'run' if runs == 1 else f'{runs:,} runs'} still to make will take "
            f"{'at least' if self.stops_early else 'about'} {_duration(seconds)} on this {self.device}."
            if runs
            else "The files are in order, and the folder has every run already."
        )
        rows = [
            [name, f"{own['train_rows']:,}", own["runs"], _duration(own["seconds"])]
            for name, own in self.experiments.items()
        ]
        table = ReportTable("", ["experiment", "training rows", "runs", "time"], rows)
        steps = [f"To start training, leave out `{option('dry_run')}`."]
        return View(headline, [table, *self.notes], next_steps=steps if self.dry_run and runs else ())

    def plot(self) -> Figure:
        """The estimated hours of each experiment."""
        figure, axes = subplots(size=(6, 2.5))
        hours = [own["seconds"] / 3600 for own in self.experiments.values()]
        axes.barh(list(self.experiments), hours, color=BLUE)
        axes.set(xlabel="estimated hours", ylim=(len(hours) - 0.5, -0.5))
        return figure


def run(options: ExperimentOptions) -> PaperClaims | ReproductionPlan:
    """Each experiment has its own run folder inside ``out``, and resumes from it."""
    sources, runs = PaperFiles.found(options), options.runs
    prepared, processes = _prepared(options, sources), Processes.join(runs.get("device"))
    seeds, out = range(options.seed, options.seed + runs["seeds"]), runs.get("out")
    chosen = {key: value for key, value in options.given.items() if key not in (*_PLACEMENT, *_FILES)}
    settings = {"experiments": VEITCH, "options": jsonable(chosen), **seed_settings(seeds)}
    settings["data_sha256"] = {
        name: [split.fingerprint() for split in own.task.splits().values()] for name, own in prepared.items()
    }
    if out is not None:  # or the plan would count the runs of other settings as done
        processes.on_first(partial(RunFolder(out).check, settings))
    tag = prepared["anti-causal"].task.labels[1]
    notes = [f"{sources.description()} In anti-causal, Y is whether the product's category is {tag}."]
    if options.design.get("dry_run"):
        return _plan(prepared, seeds, processes, notes)
    if "ray_address" not in runs:  # a cluster's devices are not this one
        planned = replace(_plan(prepared, seeds, processes, notes), dry_run=False)
        processes.on_first(partial(print, planned, file=sys.stderr))

    def record(name: str) -> dict[str, Any]:
        with located(f"the experiment {name}"):
            return prepared[name].record(prepared[name].run())

    parts = {f"{name}-seeds{len(seeds)}": partial(record, name) for name in VEITCH}

    def collect(records: list[Any]) -> PaperClaims:
        return PaperClaims(dict(zip(VEITCH, records, strict=True)), notes + [_FIGURES] * (out is not None))

    return run_parts(parts, collect, out, settings, "claims", processes.on_first)


def _prepared(options: ExperimentOptions, sources: PaperFiles) -> dict[str, PreparedExperiment]:
    """Reads and checks the data of all four, so that a bad file stops the command before any training."""
    prepared = {}
    for name in reversed(VEITCH):  # the pairs are the quickest to check
        own = {"preset": "paper"} | {key: v for key, v in options.given.items() if key in steps_of(name)}
        own |= sources.options_of(name)
        own |= {"out": Path(own["out"], name)} if "out" in own else {}
        with located(f"the experiment {name}"):
            prepared[name] = prepare(ExperimentOptions(name, **own))
    return {name: prepared[name] for name in VEITCH}


def _plan(
    prepared: Mapping[str, PreparedExperiment], seeds: range, processes: Processes, notes: list[str]
) -> ReproductionPlan:
    experiments = {}
    for name, own in prepared.items():
        left = processes.on_first(partial(_left, own, seeds))
        seconds = least_seconds(own.task, own.recipe, left, processes) if left else 0.0
        experiments[name] = {"train_rows": len(own.task.train.y), "runs": len(left), "seconds": seconds}
    stops_early = any(own.recipe.patience for own in prepared.values())
    return ReproductionPlan(processes.device.type.upper(), experiments, stops_early, notes)


def _left(experiment: PreparedExperiment, seeds: range) -> list[Method]:
    """The method of each run that the experiment's folder lacks."""
    methods, out = {each.name: each for each in experiment.runs["methods"]}, experiment.runs.get("out")
    settings = plan(list(methods.values()), experiment.runs["strengths"])
    runs = [replace(setting, seed=seed) for setting in settings for seed in seeds]
    left = [each for each in runs if out is None or not RunFolder(out).run_path(each).is_dir()]
    return [methods.get(each.method, METHODS[ERM]) for each in left]


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return counted(round(seconds), "second")
