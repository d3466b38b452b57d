"""What the experiments of Joshi, Pan and He (2022) share: the pairs, training, and seeds that resume."""

import dataclasses
import json
import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypedDict, TypeVar

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError
from cfinv.io.export import write_table
from cfinv.progress import progress
from cfinv.report.results import Basis, Result, jsonable
from cfinv.report.views import ReportTable
from cfinv.stats import Estimate, mean
from estimators.sweeps.folder import RunFolder
from textexp.backends.models import TextModel
from textexp.corpora.nli import letters, read_nli
from textexp.corpora.sources import Paths, files
from textexp.corpora.splits import fingerprints, split
from textexp.edits.features import overlap_share
from textexp.edits.perturbations import exclaim
from textexp.experiments.options import among, generated_rows
from textexp.training.loop.fitting import fine_tune
from textexp.training.loop.processes import Processes
from textexp.training.recipe import Recipe

HIGH_OVERLAP, LOW_OVERLAP = 0.8, 0.2
PUNCTUATION, OVERLAP = "!!", "overlap"

_LOW_OVERLAP_GENERATED = 0.7  # every generated hypothesis repeats most of its premise
_ABOUT_FILES = ("premise", "hypothesis", "label")
_OF_THE_RECIPE = ("model", "epochs", "batch_size", "max_length", "learning_rate")


class Options(TypedDict, total=False):
    data: Paths
    rows: int
    premise: str
    hypothesis: str
    label: str
    out: str | os.PathLike[str]
    seeds: int
    model: str
    epochs: int
    batch_size: int
    max_length: int
    learning_rate: float
    device: str


@dataclass(frozen=True)
class Direction:
    claim: str
    difference: Estimate
    verdict: str


@dataclass(frozen=True, eq=False)
class Study(Result):
    """``runs`` has a row for each seed and condition. Every seed draws its own split, samples and weights."""

    title: str
    runs: pd.DataFrame

    basis = Basis.ESTIMATED

    @abstractmethod
    def differences(self) -> dict[str, pd.Series]:
        """Each expected direction, with each seed's value of a difference that it says is positive."""

    def directions(self) -> list[Direction]:
        """A direction is reproduced if its whole interval is above 0, and reversed if it is below."""
        estimates = {claim: mean(values) for claim, values in self.differences().items()}
        return [
            Direction(claim, e, "reproduced" if e.lower > 0 else "reversed" if e.upper < 0 else "undecided")
            for claim, e in estimates.items()
        ]

    def directions_table(self) -> ReportTable:
        rows = [(each.claim, f"{each.difference:.3f}", each.verdict) for each in self.directions()]
        return ReportTable("Directions", ("claim", "difference", "verdict"), rows)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"directions": jsonable(self.directions())}

    def to_frame(self) -> pd.DataFrame:
        return self.runs

    def by_seed(self, **condition: object) -> pd.DataFrame:
        """The runs of one condition."""
        chosen = (self.runs[list(condition)] == pd.Series(condition)).all(axis=1)
        return self.runs[chosen].set_index("seed")

    @property
    def method(self) -> str:
        return f"{self.title}. Means over {self.runs['seed'].nunique()} seeds, with 95% t intervals."


S = TypeVar("S", bound=Study)


@dataclass(frozen=True, eq=False)
class Setting:
    """``pairs`` has premise, hypothesis, label, and whether the word overlap is ``high`` or ``low``."""

    pairs: pd.DataFrame
    corpus: str
    recipe: Recipe
    options: Options

    @classmethod
    def of(cls, options: Options, recipe: Recipe) -> Self:
        if options.get("data"):
            pairs = read_nli(options["data"], **among(options, _ABOUT_FILES))
            pairs = pairs.sample(min(options.get("rows", 50_000), len(pairs)), random_state=0)
            corpus, low = ", ".join(path.name for path in files(options["data"])), LOW_OVERLAP
        else:
            from textexp.corpora.generated import generated_nli

            pairs = generated_nli(generated_rows(options, _ABOUT_FILES))  # type: ignore[arg-type]
            pairs["hypothesis"] = pairs["hypothesis"].str.replace(r",.*", ".", regex=True)
            corpus, low = "a generated corpus (not real text)", _LOW_OVERLAP_GENERATED
        pairs = pairs[["premise", "hypothesis", "label"]].drop_duplicates(ignore_index=True)
        pairs["hypothesis"] = pairs["hypothesis"].str.replace(r"!!+$", ".", regex=True)
        overlap = np.array([overlap_share(pair) for pair in texts(pairs)])
        pairs["high"], pairs["low"] = overlap >= HIGH_OVERLAP, overlap <= low
        return cls(pairs, corpus, dataclasses.replace(recipe, **among(options, _OF_THE_RECIPE)), options)

    def parts(self, seed: int, held_out: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Shuffled training and held-out pairs, which share no premise."""
        pairs = self.pairs.sample(frac=1, random_state=seed)
        is_train = split(map(letters, pairs["premise"]), (1 - held_out, 0, held_out), seed) == "train"
        return pairs[is_train], pairs[~is_train]

    def fine_tune(self, pairs: pd.DataFrame, labels: tuple[str, ...], seed: int) -> TextModel:
        y = pairs["label"].map(labels.index).to_numpy()
        return fine_tune(
            self.recipe, labels, texts(pairs), seed, Processes.join(self.options.get("device")), y=y
        )

    def repeat(self, name: str, one_seed: Callable[[Self, int], list[dict[str, Any]]], study: type[S]) -> S:
        """Run each seed that the folder lacks, and write the table and the figure."""
        seeds = range(self.options.get("seeds", 3))
        title = f"{name} on {self.corpus}, with {os.path.basename(os.path.normpath(self.recipe.model))}"
        if "out" not in self.options:
            return study(
                title, pd.DataFrame(row for seed in progress(seeds, "seeds") for row in one_seed(self, seed))
            )
        import matplotlib.pyplot as plt

        folder = RunFolder(self.options["out"])
        content = fingerprints(self.pairs["premise"] + self.pairs["hypothesis"] + self.pairs["label"])
        data = {"rows": len(self.pairs), "fingerprint": f"{content.sum():016x}"}
        try:
            folder.claim({"experiment": name, "data": data, "recipe": self.recipe, "seeds": len(seeds)}, {})
            rows = []
            for seed in progress(seeds, "seeds"):
                kept = folder.path / f"seed{seed}.json"
                if not kept.exists():
                    folder.add_json(kept.name, one_seed(self, seed))
                rows += json.loads(kept.read_bytes())
            result = study(title, pd.DataFrame(rows))
            folder.add_file("runs.csv", partial(write_table, result.runs))
            folder.add_file(f"figures/{name}.png", (figure := result.plot()).savefig)
            plt.close(figure)
            folder.add_json("result.json", result)
            return result
        finally:
            folder.release()


def texts(pairs: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(pairs["premise"], pairs["hypothesis"], strict=True))


def exclaimed(pairs: pd.DataFrame, where: Any = True) -> pd.DataFrame:
    """The pairs with "!!" at the end of the hypotheses ``where``."""
    return pairs.assign(hypothesis=np.where(where, pairs["hypothesis"].map(exclaim), pairs["hypothesis"]))


def require(count: int, least: int, what: str) -> None:
    if count < least:
        raise CfinvError(f"there are {count} {what}, and the experiment needs {least}; give more data")
