"""Y is whether a review was voted helpful, by a threshold that depends on its sentiment (Figures 3, 5)."""

from typing import Unpack

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.sweeps.result import Sweep
from textexp.corpora.splits import threshold
from textexp.experiments.options import sweep
from textexp.experiments.veitch2021.reviews import ReviewOptions, load_reviews, review_task, with_sentiment
from textexp.training.task import Task


def run(**options: Unpack[ReviewOptions]) -> Sweep:
    description = "Z is 4 or 5 stars against 1 or 2, and Y whether the helpful votes pass Z's threshold."
    return sweep("causal", task(options), options, description)


def task(options: ReviewOptions) -> Task:
    reviews = with_sentiment(load_reviews(options, paper_rows=1_000_000))
    if not reviews["votes"].any():
        raise CfinvError("no review has a helpful vote; name the column of votes with --votes")
    return review_task(reviews, _labelled, ("unhelpful", "helpful"), Structure.CAUSAL_CONFOUNDED, options)


def _labelled(reviews: pd.DataFrame, gamma: float, rng: np.random.Generator) -> pd.DataFrame:
    rows, y = threshold(reviews["votes"].to_numpy(), reviews["z"].to_numpy(), gamma, rng)
    return reviews.iloc[rows].assign(y=y)
