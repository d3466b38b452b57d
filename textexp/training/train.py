"""From a user's table and its causal structure to a trained model."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.structure import Structure
from estimators.cells import cell_totals
from estimators.sweeps.runs import ERM
from textexp.training.reading import Columns, read_task
from textexp.training.recipe import PAPER_STRENGTHS, Recipe, preset_recipe
from textexp.training.result import TextSweep
from textexp.training.task import Task

if TYPE_CHECKING:
    from estimators.mitigation.methods import Method

_STEPS_PER_EPOCH = 25
_FEWEST_STEPS = 120
_MOST_EPOCHS = 15


def train(
    data: Any,
    *,
    text: str,
    y: str,
    structure: Structure | str,
    out: str | os.PathLike[str],
    z: str | None = None,
    z_words: Sequence[str] | None = None,
    text_pair: str | None = None,
    counterfactual: str | None = None,
    counterfactual_pair: str | None = None,
    swap_words: Sequence[str] | None = None,
    split: str | None = None,
    methods: "Iterable[str | Method] | None" = None,
    strengths: Sequence[float] | None = None,
    seeds: int = 1,
    seed: int = 0,
    rule: str = "signature",
    preset: str = "quick",
    device: str | None = None,
    ray_address: str | None = None,
    ray_gpus: float | None = None,
    ray_cpus: int | None = None,
    **recipe: Any,
) -> TextSweep:
    """Fine-tunes a text classifier that does not lean on Z, beside an ERM one for comparison.

    Args:
        data: A file, a ``cfinv.TableFile`` or a DataFrame.
        text: The column of texts.
        y: The column of labels. Rows without a text or a label are left out, and counted.
        structure: "anti-causal", "causal-confounded" or "causal-selected". It decides the penalty.
        out: The run folder. The chosen model goes to ``out/model``, and the same call resumes.
        z: The column of the attribute. Rows where it is empty count in the task's loss alone.
        z_words: Z is whether one of these occurs in the column ``z``, or else in the text.
        text_pair: The column of the second text of a pair.
        counterfactual: The column of the texts with Z changed. Training, the choice and the flips use them.
        counterfactual_pair: The same for the second text.
        swap_words: Interchangeable terms, such as identities or names, whose swaps are the counterfactuals.
            Without ``z`` or ``z_words``, Z is the first of them in a text.
        split: A column that holds train, validation or test; by default 70/15/15.
        methods: Names or methods; by default reweighting, the structure's penalty, and logit pairing on the
            given counterfactuals, or else on estimated ones.
        strengths: Replaces each method's own grid.
        seeds: How many times each setting is trained.
        seed: The first of their seeds, and that of the split.
        rule: How validation data chooses: "signature", "worst-group" or "balanced".
        preset: "quick" or "paper".
        device: "cpu", "cuda", "mps" or "xla"; by default the best present.
        ray_address: Spreads the runs over Ray: "local", or a cluster's address.
        ray_gpus: Each run's share of a GPU on Ray.
        ray_cpus: Each run's cores on Ray.
        **recipe: Changes to the preset's ``Recipe``, such as ``model``, ``epochs`` and ``batch_size``.

    Returns:
        Every run's metrics, the choice, and the folder of the chosen model.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations.
    """
    chosen_recipe = preset_recipe(preset, **recipe)
    names = Columns(text, y, z, z_words, text_pair, counterfactual, counterfactual_pair, split, swap_words)
    task, notes = read_task(data, names, structure, seed)
    terms_only = z is None and z_words is None
    if preset == "quick":
        given = {name for name in recipe if recipe[name] is not None}
        chosen_recipe = _sized(chosen_recipe, task, given, by_cell=not (terms_only and methods is None))

    from textexp.training.defaults import default_grids, methods_to_train
    from textexp.training.sweeping import text_sweep

    default = default_grids(task, swap_words is not None or task.train.is_edited, terms_only)
    if preset == "paper":
        default = {task.structure.signature: PAPER_STRENGTHS}
    wanted, grids = methods_to_train(methods, strengths, default, out)
    return text_sweep(
        task,
        chosen_recipe,
        [ERM, *(method for method in wanted if method.name != ERM)],
        grids,
        seeds,
        seed=seed,
        out=out,
        keep_models=True,
        rule=rule,
        use_counterfactuals=True,
        swap_words=swap_words,
        notes=notes,
        device=device,
        ray_address=ray_address,
        ray_gpus=ray_gpus,
        ray_cpus=ray_cpus,
    )


def _sized(recipe: Recipe, task: Task, given: set[str], by_cell: bool = True) -> Recipe:
    """Unless given: batches that hold every (y, z) cell if they can, and enough steps for a small corpus."""
    rows = len(task.train.y)
    sizes = cell_totals(y=task.train.y, z=task.train.z + 1)  # unknown Z is the first column
    sizes, given = (sizes, given) if by_cell else (0 * sizes, {*given, "rows_per_cell"})

    def reserved(rows_per_cell: int) -> int:
        return int(sizes[:, 0].clip(max=1).sum() + sizes[:, 1:].clip(max=rows_per_cell).sum())

    if "batch_size" not in given:
        by_rows = np.clip(2 ** int(math.log2(max(1, rows / _STEPS_PER_EPOCH))), 64, recipe.batch_size)
        recipe = replace(recipe, batch_size=max(int(by_rows), 2 * reserved(2)))
    if "rows_per_cell" not in given:
        roomy = [count for count in (8, 4) if 2 * reserved(count) <= recipe.batch_size]
        fewest = 2 if reserved(2) <= recipe.batch_size else 0
        recipe = replace(recipe, rows_per_cell=max(roomy, default=fewest))
    if "epochs" not in given:
        needed = math.ceil(_FEWEST_STEPS / math.ceil(rows / recipe.batch_size))
        recipe = replace(recipe, epochs=min(max(recipe.epochs, needed), _MOST_EPOCHS))
    return recipe
