"""Natural language inference, where negation (Z) goes with contradiction (Figure 6)."""

import pandas as pd

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from textexp.corpora.nli import LABELS, has_negation, letters
from textexp.corpora.splits import PARTS, split
from textexp.experiments.loading import load_pairs
from textexp.experiments.options import ExperimentOptions
from textexp.training.task import Split, Task

SHARES = (0.5, 0.2, 0.3)  # Sagawa et al.'s: the rare groups need large held-out parts


def task(options: ExperimentOptions) -> Task:
    """Without the published split, all pairs with one premise go to the same part."""
    pairs = load_pairs(options)
    parts = pairs["part"] if "part" in pairs else split(map(letters, pairs["premise"]), SHARES, options.seed)
    train, validation, test = (_groups(pairs[parts == part], part) for part in PARTS)
    return Task(LABELS, Structure.ANTI_CAUSAL, train, validation, test)


def _groups(pairs: pd.DataFrame, part: str) -> Split:
    def beside_premise(column: str) -> list[tuple[str, str]]:
        return list(zip(pairs["premise"], pairs[column], strict=True))

    z = has_negation(pairs["hypothesis"])
    if z.all() or not z.any():
        raise CfinvError(f"the {len(z):,} {part} pairs must include some with and some without negation")
    counterfactuals = beside_premise("counterfactual") if "counterfactual" in pairs else None
    return Split(beside_premise("hypothesis"), pairs["label"].map(LABELS.index), z, counterfactuals)
