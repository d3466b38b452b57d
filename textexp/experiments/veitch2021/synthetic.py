"""Reviews whose "the" and "and" carry a random Z, so that every counterfactual is exact (Figure 2)."""

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.sweeps.result import Sweep
from textexp.corpora.splits import fingerprints
from textexp.edits.perturbations import mark
from textexp.experiments.loading import load_reviews
from textexp.experiments.options import ExperimentOptions
from textexp.experiments.veitch2021.comparison import compare
from textexp.experiments.veitch2021.reviews import review_task
from textexp.training.task import Task

WORDS_KEPT = 20


def run(options: ExperimentOptions) -> Sweep:
    description = (
        'Y is a rating of 4 or 5 stars, and Z a suffix on "the" and "and" that the counterfactual swaps.'
    )
    return compare(task(options), options, description)


def task(options: ExperimentOptions) -> Task:
    reviews = load_reviews(options, paper_rows=100_000)
    openings = [" ".join(text.split(maxsplit=WORDS_KEPT)[:WORDS_KEPT]) for text in reviews["text"]]
    rows = pd.DataFrame({"text": openings, "y": (reviews["rating"] >= 4).astype(int)})
    distinct = rows[~pd.Index(fingerprints(openings)).duplicated()]
    return review_task(distinct, _marked, ("low", "high"), Structure.ANTI_CAUSAL, options)


def _marked(reviews: pd.DataFrame, gamma: float, rng: np.random.Generator) -> pd.DataFrame:
    """Balance Y and give a share gamma of each label Z = Y.

    The paper draws a fair Z and then selects on (Y, Z). That has the same law, and discards more rows.
    """
    by_label = [rng.permutation(np.flatnonzero(reviews["y"] == label)) for label in (0, 1)]
    size = min(map(len, by_label))
    agrees = np.arange(size) < round(gamma * size)
    if size < 2:
        raise CfinvError(
            f"{len(by_label[0]):,} reviews are low and {len(by_label[1]):,} high; more data is needed"
        )
    rows = reviews.iloc[np.concatenate([kept[:size] for kept in by_label])]
    z = np.concatenate([~agrees, agrees]).astype(int)
    factual, counterfactual = (list(map(mark, rows["text"], levels)) for levels in (z, 1 - z))
    return rows.assign(z=z, text=factual, counterfactual=counterfactual)
