"""What the four experiments of Veitch et al. (2021) share: their options, and the sweep that they run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from cfinv.errors import CfinvError
from estimators.mitigation.methods import Conditional, Marginal, Method, resolve
from estimators.sweeps.result import Sweep
from textexp.corpora.sources import Paths, files
from textexp.experiments.registry import flags
from textexp.training.methods import TEXT_METHODS
from textexp.training.recipe import PAPER_STRENGTHS, preset_recipe
from textexp.training.sweeping import text_sweep
from textexp.training.task import Task

GENERATED_ROWS = 4000


class SweepOptions(TypedDict, total=False):
    data: Paths
    rows: int
    out: str | os.PathLike[str]
    preset: str
    methods: Sequence[str | Method]
    strengths: Sequence[float]
    seeds: int
    rule: str
    model: str
    epochs: int
    batch_size: int
    max_length: int
    learning_rate: float
    patience: int
    rows_per_cell: int
    precision: str
    keep_models: bool
    device: str
    ray_address: str
    ray_gpus: float
    ray_cpus: int


_OF_THE_RECIPE = (
    "model",
    "epochs",
    "batch_size",
    "max_length",
    "learning_rate",
    "patience",
    "rows_per_cell",
    "precision",
)
_OF_THE_SWEEP = ("out", "rule", "keep_models", "device", "ray_address", "ray_gpus", "ray_cpus")


def among(options: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that were given."""
    return {name: options[name] for name in names if name in options}


def generated_rows(options: SweepOptions, about_files: Iterable[str]) -> int:
    """The size of the generated corpus, to which the options ``about_files`` cannot apply."""
    if ignored := list(among(options, about_files)):
        raise CfinvError(f"{flags(ignored)} would be ignored without --data")
    return options.get("rows", GENERATED_ROWS)


def sweep(name: str, task: Task, options: SweepOptions, description: str, rule: str = "signature") -> Sweep:
    """Train and score the sweep that ``options`` ask for.

    By default it sets the paper's two penalties beside no penalty, reweighting, and screening.
    """
    preset = options.get("preset", "quick")
    recipe = preset_recipe(preset, **among(options, _OF_THE_RECIPE))
    compared = ["none", "marginal", "conditional"]
    if preset != "paper":
        compared += ["reweighting", f"screened-{task.structure.signature}"]
    methods = resolve(options.get("methods", compared), TEXT_METHODS)
    # The paper's grid is for its penalties; to group DRO, a strength is a step size.
    penalised = {isinstance(method, Marginal | Conditional) for method in methods if method.strengths}
    strengths = options.get(
        "strengths", PAPER_STRENGTHS if preset == "paper" and penalised == {True} else None
    )
    names = [path.name for path in files(options.get("data", ()))]
    more = f" and {len(names) - 2} more" if len(names) > 2 else ""
    corpus = ", ".join(names[:2]) + more if names else "a generated corpus (not real text)"
    sizes = ", ".join(f"{len(split.y):,} {part}" for part, split in list(task.splits().items())[:3])
    return text_sweep(
        task,
        recipe,
        methods,
        strengths,
        options.get("seeds", 3),
        title=f"{name} on {corpus}, with {os.path.basename(os.path.normpath(recipe.model))}",
        notes=[f"{description} Rows: {sizes}."],
        **{"rule": rule, **among(options, _OF_THE_SWEEP)},
    )
