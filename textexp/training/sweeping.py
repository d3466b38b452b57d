"""The sweep for text: methods x strengths x seeds, into a folder from which it resumes."""

import dataclasses
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from cfinv.errors import CfinvError
from cfinv.progress import progress
from estimators.mitigation.methods import Method, resolve
from estimators.sweeps.choice import named_rule
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.runs import BASELINE, Run, Trained, plan
from textexp.backends.devices import precision_on
from textexp.backends.models import TextModel
from textexp.training.checkpoint import Start
from textexp.training.loop.cluster import Cluster
from textexp.training.loop.fitting import Fitter
from textexp.training.loop.processes import Processes
from textexp.training.methods import TEXT_METHODS
from textexp.training.recipe import Recipe
from textexp.training.result import TextSweep
from textexp.training.task import Task

Finished = tuple[Trained, TextModel | None, dict[str, Any]]


def text_sweep(
    task: Task,
    recipe: Recipe | None = None,
    methods: Iterable[str | Method] | None = None,
    strengths: Sequence[float] | None = None,
    seeds: int = 1,
    *,
    out: str | os.PathLike[str] | None = None,
    keep_models: bool = False,
    rule: str = "signature",
    title: str = "",
    notes: Sequence[str] = (),
    device: str | None = None,
    ray_address: str | None = None,
    ray_gpus: float | None = None,
    ray_cpus: int | None = None,
) -> TextSweep:
    """Train a model for each method, strength and seed, and choose among them on validation data by ``rule``.

    ``methods`` defaults to no penalty and the one that the task's structure implies. With ``out``, each
    finished run is kept there and is never trained again; with ``keep_models`` so is its model, and the
    chosen one is copied to ``out/model``. ``ray_address`` is "local" or a cluster's, and each of its tasks
    gets ``ray_gpus`` and ``ray_cpus``.
    """
    recipe = recipe or Recipe()
    named = resolve([BASELINE, task.structure.signature] if methods is None else methods, TEXT_METHODS)
    runs = plan(named, strengths, seeds)
    known = {BASELINE: TEXT_METHODS[BASELINE]} | {method.name: method for method in named}
    used = {run.method: known[run.method] for run in runs}
    named_rule(rule)
    if keep_models and out is None:
        raise CfinvError("keep_models needs a folder, out, to keep them in")
    if ray_address is None and (ray_gpus, ray_cpus) != (None, None):
        raise CfinvError("a share of GPUs or CPUs for each run would be ignored without a Ray address")
    processes = Processes.join(device)
    if ray_address is not None and (processes.count > 1 or device is not None):
        raise CfinvError("Ray places each run itself: use it with neither a launcher nor a device")
    cluster = None if ray_address is None else Cluster(ray_address, ray_gpus, ray_cpus)
    start = Start.load(recipe, task)
    recipe = dataclasses.replace(recipe, max_length=start.model.max_length)
    fitter = Fitter.prepare(task, recipe, start, used)

    def train(pending: list[Run]) -> Iterator[Finished]:
        if cluster is not None and pending:
            finished = cluster.map(partial(finish, keep_model=keep_models), fitter, pending)
        else:
            finished = (finish(fitter, run, processes, keep_models) for run in pending)
        return progress(
            finished, "runs", len(runs), initial=len(runs) - len(pending), disable=processes.index > 0
        )

    references = _references(fitter, processes)

    def collect(trained: Iterable[Trained]) -> TextSweep:
        shown = {"title": title, "notes": (*notes, *_remarks(fitter)), "screened_words": fitter.screened}
        return TextSweep.collect(
            trained, task.evaluation(), task.structure, rule, references=references, **shown
        )

    if out is None:
        return collect(trained for trained, _, _ in train(runs))
    folder = RunFolder(out)
    try:
        for trained, model, environment in train(
            processes.on_first(lambda: _open(folder, fitter, runs, rule, keep_models))
        ):
            processes.on_first(partial(folder.add_run, trained, environment, model.save if model else None))
        return processes.on_first(lambda: _conclude(folder, collect(map(folder.read_run, runs)), keep_models))
    finally:
        folder.release()


def finish(fitter: Fitter, run: Run, processes: Processes, keep_model: bool) -> Finished:
    """One run, and a record of where it was made."""
    trained, model = fitter.run(run, processes)
    environment = {
        "device": processes.device.type,
        "precision": precision_on(processes.device, fitter.recipe.precision),
        "processes": processes.count,
        "threads": torch.get_num_threads(),
        "versions": _versions(),
    }
    model.model.cpu()
    return trained, model if keep_model else None, environment


def _versions() -> dict[str, str]:
    packages = ("cfinv", "torch", "transformers", "tokenizers", "accelerate", "numpy")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


def _remarks(fitter: Fitter) -> Iterator[str]:
    if fitter.start.note:
        yield fitter.start.note
    lengths, limit = (
        fitter.tokenised[()].learning.lengths[: len(fitter.task.train.y)],
        fitter.recipe.max_length,
    )
    if (cut := np.mean(lengths == limit)) >= 0.01:
        yield f"{cut:.0%} of the training texts reach the limit of {limit} tokens, where they are cut."


def _references(fitter: Fitter, processes: Processes) -> dict[str, dict[str, Any]]:
    """The test figures of a starting model that can already do the task."""
    if fitter.start.untrained:
        return {}
    predictions = fitter.starting_predictions(processes)
    return {"starting model": fitter.task.evaluation().test_figures(predictions)}


def _open(folder: RunFolder, fitter: Fitter, runs: list[Run], rule: str, keep_models: bool) -> list[Run]:
    """Claim the folder, and return the runs that it lacks."""
    task, recipe = fitter.task, dataclasses.asdict(fitter.recipe)
    recipe["learning_rate"] = fitter.recipe.rate_for(fitter.start.model.model.config.hidden_size)
    provenance = {"model": recipe.pop("model"), "versions": _versions()}
    strengths = {
        name: sorted({run.strength for run in runs if run.method == name}) for name in fitter.methods
    }
    settings = {
        "structure": task.structure,
        "labels": task.labels,
        "data": {
            name: {"rows": len(split.y), "sha256": split.fingerprint()}
            for name, split in task.splits().items()
        },
        "model_sha256": fitter.start.fingerprint(),
        "recipe": recipe,
        "methods": {
            name: {"strengths": strengths[name], "options": method} for name, method in fitter.methods.items()
        },
        "seeds": len({run.seed for run in runs}),
        "rule": rule,
        "keep_models": keep_models,
    }
    folder.claim(settings, provenance)
    columns: dict[str, Any] = {
        f"{name}/{column}": values
        for name, split in task.splits().items()
        for column in ("y", "z", "rows")
        if (values := getattr(split, column)) is not None
    }
    folder.add_file("labels.npz", lambda path: np.savez_compressed(path, allow_pickle=False, **columns))
    return [run for run in runs if not folder.has(run)]


def _conclude(folder: RunFolder, sweep: TextSweep, keep_models: bool) -> TextSweep:
    import matplotlib.pyplot as plt

    if keep_models and sweep.chosen is not None:
        sweep = dataclasses.replace(sweep, model=folder.export(sweep.chosen))
    for name, figure in sweep.named_figures().items():
        folder.add_file(f"figures/{name}.png", figure.savefig)
        plt.close(figure)
    folder.add_table("runs.csv", sweep.runs)
    folder.add_table("validation.csv", sweep.validation)
    folder.add_json("result.json", sweep.to_dict() | {"model": sweep.model and sweep.model.name})
    return sweep
