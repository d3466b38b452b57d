"""What both experiments start from: the pairs, their overlap, training, and seeds that resume."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError
from estimators.sweeps.runner import run_parts, seed_settings
from textexp.backends.models import TextModel
from textexp.corpora.nli import letters
from textexp.corpora.splits import fingerprints, split
from textexp.edits.features import overlap_share
from textexp.edits.perturbations import exclaim
from textexp.experiments.joshi2022.result import JoshiResult
from textexp.experiments.loading import load_pairs, title
from textexp.experiments.options import ExperimentOptions
from textexp.training.loop.fitting import fine_tune
from textexp.training.loop.processes import Processes
from textexp.training.recipe import Recipe

HIGH_OVERLAP, LOW_OVERLAP = 0.8, 0.2
PUNCTUATION, OVERLAP = "!!", "overlap"

_LOW_OVERLAP_GENERATED = 0.7  # every generated hypothesis repeats most of its premise

R = TypeVar("R", bound=JoshiResult)


class PairStudy:
    """``pairs`` has premise, hypothesis, label, and whether the word overlap is ``high`` or ``low``."""

    def __init__(self, options: ExperimentOptions, recipe: Recipe) -> None:
        self.options, self.recipe = options, replace(recipe, **options.recipe)
        self.processes = Processes.join(options.runs.get("device"))
        pairs, low = load_pairs(options), LOW_OVERLAP if options.data else _LOW_OVERLAP_GENERATED
        if not options.data:
            pairs["hypothesis"] = pairs["hypothesis"].str.replace(r",.*", ".", regex=True)
        pairs = pairs[["premise", "hypothesis", "label"]].drop_duplicates(ignore_index=True)
        pairs["hypothesis"] = pairs["hypothesis"].str.replace(r"!!+$", ".", regex=True)
        overlap = np.array([overlap_share(pair) for pair in texts(pairs)])
        self.pairs = pairs.assign(high=overlap >= HIGH_OVERLAP, low=overlap <= low)

    def parts(self, seed: int, held_out: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Shuffled training and held-out pairs, which share no premise."""
        pairs = self.pairs.sample(frac=1, random_state=seed)
        is_train = split(map(letters, pairs["premise"]), (1 - held_out, 0, held_out), seed) == "train"
        return pairs[is_train], pairs[~is_train]

    def fine_tune(self, pairs: pd.DataFrame, labels: tuple[str, ...], seed: int) -> TextModel:
        y = pairs["label"].map(labels.index).to_numpy()
        return fine_tune(self.recipe, labels, texts(pairs), seed, self.processes, y=y)

    def repeat(self, one_seed: Callable[[Self, int], list[dict[str, Any]]], result: type[R]) -> R:
        """Run each seed that the folder lacks, and write the table and the figure."""
        name, seeds = (
            self.options.name,
            range(self.options.seed, self.options.seed + self.options.runs["seeds"]),
        )
        content = fingerprints(self.pairs["premise"] + self.pairs["hypothesis"] + self.pairs["label"])
        data = {"rows": len(self.pairs), "fingerprint": f"{content.sum():016x}"}
        return run_parts(
            {f"seed{seed}": partial(one_seed, self, seed) for seed in seeds},
            lambda done: result(title(self.options, self.recipe.model), pd.DataFrame(chain(*done))),
            self.options.runs.get("out"),
            {"experiment": name, "data": data, "recipe": self.recipe, **seed_settings(seeds)},
            figure=name,
            on_first=self.processes.on_first,
        )


def texts(pairs: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(pairs["premise"], pairs["hypothesis"], strict=True))


def exclaimed(pairs: pd.DataFrame, where: Any = True) -> pd.DataFrame:
    """The pairs with "!!" at the end of the hypotheses ``where``."""
    return pairs.assign(hypothesis=np.where(where, pairs["hypothesis"].map(exclaim), pairs["hypothesis"]))


def require(count: int, least: int, what: str) -> None:
    if count < least:
        raise CfinvError(f"there are {count} {what}, and the experiment needs {least}; give more data")
