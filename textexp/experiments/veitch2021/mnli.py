"""Natural language inference, where negation (Z) goes with contradiction (Figure 6)."""

import os
from typing import Unpack

import pandas as pd

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.sweeps.result import Sweep
from textexp.corpora.nli import LABELS, has_negation, letters, read_nli
from textexp.corpora.splits import PARTS, split
from textexp.experiments.options import SweepOptions, among, generated_rows, sweep
from textexp.training.task import Split, Task

SHARES = (0.5, 0.2, 0.3)  # Sagawa et al.'s: the rare groups need large held-out parts
_ABOUT_FILES = ("premise", "hypothesis", "label", "split_file")


class Options(SweepOptions, total=False):
    premise: str
    hypothesis: str
    label: str
    split_file: str | os.PathLike[str]


def run(**options: Unpack[Options]) -> Sweep:
    description = 'Z is whether the hypothesis has "nobody", "no", "never" or "nothing".'
    return sweep("mnli", task(options), options, description, rule="worst-group")


def task(options: Options) -> Task:
    """Without the published split, all pairs with one premise go to the same part."""
    if options.get("data"):
        pairs = read_nli(options["data"], **among(options, _ABOUT_FILES))
        rows = options.get("rows", len(pairs) if options.get("preset") == "paper" else 50_000)
        pairs = pairs.sample(min(rows, len(pairs)), random_state=0)
    else:
        from textexp.corpora.generated import generated_nli

        pairs = generated_nli(generated_rows(options, _ABOUT_FILES))
    parts = pairs["part"] if "part" in pairs else split(map(letters, pairs["premise"]), SHARES)
    train, validation, test = (_groups(pairs[parts == part], part) for part in PARTS)
    return Task(LABELS, Structure.ANTI_CAUSAL, train, validation, test)


def _groups(pairs: pd.DataFrame, part: str) -> Split:
    def beside_premise(column: str) -> list[tuple[str, str]]:
        return list(zip(pairs["premise"], pairs[column], strict=True))

    z = has_negation(pairs["hypothesis"])
    if z.all() or not z.any():
        raise CfinvError(
            f"the {len(z):,} pairs of the {part} part must include some with and some without negation"
        )
    counterfactuals = beside_premise("counterfactual") if "counterfactual" in pairs else None
    return Split(
        beside_premise("hypothesis"), pairs["label"].map(LABELS.index).to_numpy(), z, counterfactuals
    )
