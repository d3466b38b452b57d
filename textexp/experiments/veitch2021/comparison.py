"""The sweep that the four experiments run."""

from typing import Any

from estimators.mitigation.methods import resolve
from textexp.experiments.loading import title
from textexp.experiments.options import ExperimentOptions
from textexp.training.methods import TEXT_METHODS
from textexp.training.recipe import PAPER_STRENGTHS, preset_recipe
from textexp.training.result import TextSweep
from textexp.training.sweeping import text_sweep
from textexp.training.task import Task


def compare(task: Task, options: ExperimentOptions, description: str, rule: str = "signature") -> TextSweep:
    """By default it sets the paper's two penalties beside no penalty, reweighting, and screening."""
    recipe, compared = preset_recipe(options.preset, **options.recipe), ["none", "marginal", "conditional"]
    if options.preset != "paper":
        compared += ["reweighting", f"screened-{task.structure.signature}"]
    runs: dict[str, Any] = {"methods": compared, "rule": rule} | options.runs
    runs["methods"] = resolve(runs["methods"], TEXT_METHODS)
    # The paper's grid is for its penalties; to group DRO, a strength is a step size.
    penalised = {bool(each.signature) for each in runs["methods"] if each.strengths}
    if options.preset == "paper" and penalised == {True}:
        runs.setdefault("strengths", PAPER_STRENGTHS)
    sizes = ", ".join(f"{len(split.y):,} {part}" for part, split in list(task.splits().items())[:3])
    notes = [f"{description} Rows: {sizes}."]
    return text_sweep(task, recipe, title=title(options, recipe.model), notes=notes, **runs)
