"""How long a sweep will take, from a few timed steps on its own data and device."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from estimators.mitigation.methods import METHODS, Method
from estimators.sweeps.runs import ERM, Run
from textexp.training.checkpoint import Checkpoint
from textexp.training.loop.fitting import Fitter
from textexp.training.loop.processes import Processes
from textexp.training.recipe import Recipe
from textexp.training.task import Split, Task

_FEWEST_ROWS = 8
_ENOUGH_SECONDS = 0.5
Work = TypeVar("Work")


def least_seconds(task: Task, recipe: Recipe, runs: Sequence[Method], processes: Processes) -> float:
    """The time to train and score one model with each of ``runs``, if early stopping comes at once."""
    start, train = Checkpoint.load(recipe, task.labels, task.train), task.train
    order = np.random.default_rng(0).permutation(len(train.y))
    scorer, once = start.copy(0, processes.device), replace(recipe, epochs=1, patience=None, rows_per_cell=0)

    def stepped(size: int) -> int:
        """The last batch of an epoch is filled up."""
        batch = min(size, recipe.batch_size)
        return math.ceil(size / batch) * batch

    def fit(size: int) -> Callable[[], object]:
        rows = order[np.arange(stepped(size)) % len(order)]
        part = Split(
            [train.texts[row] for row in rows.tolist()], train.y[rows], train.z[rows], partial_z=True
        )
        fitter = Fitter(start, once, {ERM: METHODS[ERM]}, part, part, {})
        return lambda: fitter.fit(Run(ERM, 0, 0), processes)[0].model.cpu()  # which waits for the device

    def score(size: int) -> Callable[[], object]:
        return partial(
            scorer.log_probabilities, scorer.tokenize(train.texts[row] for row in order[:size].tolist())
        )

    def timed(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return processes.on_first(partial(float, time.perf_counter() - began))  # so all stop together

    fewest = min(max(_FEWEST_ROWS, processes.count), len(order))
    setup, training = linear_cost(fit, timed, fewest, len(order), stepped)
    _, scoring = linear_cost(score, timed, fewest, len(order))
    epochs = min(recipe.epochs, recipe.patience + 1) if recipe.patience else recipe.epochs
    scored = len({text for texts in task.scored_texts().values() for text in texts})
    scored += epochs * len(task.validation.y) * bool(recipe.patience)
    passes = sum(1 + (method.needs_pairs or method.estimates_pairs) for method in runs)
    each_run = setup + scored * scoring / processes.count
    return passes * epochs * stepped(len(order)) * training + len(runs) * each_run


def linear_cost(
    work_on: Callable[[int], Work],
    timed: Callable[[Work], float],
    fewest: int,
    most: int,
    handled: Callable[[int], int] = int,
) -> tuple[float, float]:
    """The seconds to start some work, and those for each row, from its times on few rows and on more.

    Each time is the lower of two, since a pause that comes once, to load kernels or collect garbage, would
    be multiplied by all the rows of the sweep. Work on ``size`` rows goes through ``handled(size)``.
    """
    work, size = work_on(fewest), fewest
    seconds = short = min(timed(work), timed(work))
    enough = short + max(short, _ENOUGH_SECONDS)
    while seconds < enough and size < most:
        size = min(4 * size, most)
        work = work_on(size)
        if (seconds := timed(work)) >= enough or size == most:
            seconds = min(seconds, timed(work))
    a_row = max(seconds - short, 0) / max(handled(size) - handled(fewest), 1)
    return max(short - a_row * handled(fewest), 0), a_row
