"""What the three experiments on product reviews share: splitting, and the domains over gamma."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError, option
from cfinv.structure import Structure
from textexp.corpora.splits import PARTS, split
from textexp.edits.perturbations import perturb
from textexp.experiments.options import ExperimentOptions
from textexp.training.task import Split, Task

TRAINING_GAMMA = 0.3
TEST_GAMMAS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)

Resample = Callable[[pd.DataFrame, float, np.random.Generator], pd.DataFrame]
"""From reviews to rows with ``text``, ``y`` and ``z``, in which Y and Z are fair and P(Y = Z) = gamma."""


def with_sentiment(reviews: pd.DataFrame) -> pd.DataFrame:
    """The reviews of 1 or 2 stars (``z`` = 0) and those of 4 or 5 (``z`` = 1)."""
    decided = reviews[(reviews["rating"] <= 2) | (reviews["rating"] >= 4)]
    return decided.assign(z=(decided["rating"] >= 4).astype(int))


def review_task(
    reviews: pd.DataFrame,
    resample: Resample,
    labels: tuple[str, str],
    structure: Structure,
    options: ExperimentOptions,
) -> Task:
    """Split first and resample each part after, so that no text is in two. Domains come from the test part.

    Rows with no ``counterfactual`` of their own get one by swapping sentiment adjectives.
    """
    gamma = options.design.get("gamma", TRAINING_GAMMA)
    if not 0 < gamma < 1:
        raise CfinvError(
            f"{option('gamma')} is the probability that Y = Z, so it lies between 0 and 1; got {gamma}"
        )
    parts = split(reviews["text"])

    def resampled(part: str, association: float, paired: bool) -> Split:
        # Every domain starts from the same random order, so their differences are mostly gamma's.
        try:
            rows = resample(reviews[parts == part], association, np.random.default_rng(0))
        except CfinvError as error:
            raise CfinvError(f"in the {part} part, {error}") from None
        texts, pairs = rows["text"].tolist(), None
        if paired:
            pairs = rows["counterfactual"] if "counterfactual" in rows else perturb(texts, "adjectives")
        return Split(texts, rows["y"].to_numpy(), rows["z"].to_numpy(), pairs)

    train, validation, test = (resampled(part, gamma, True) for part in PARTS)
    domains = {f"{value:g}": resampled("test", value, False) for value in sorted({gamma, *TEST_GAMMAS})}
    return Task(labels, structure, train, validation, test, domains)
