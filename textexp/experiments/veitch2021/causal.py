"""Y is whether a review was voted helpful, by a threshold that depends on its sentiment (Figures 3, 5)."""

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError, option
from cfinv.structure import Structure
from estimators.sweeps.result import Sweep
from textexp.corpora.splits import threshold
from textexp.experiments.loading import load_reviews
from textexp.experiments.options import ExperimentOptions
from textexp.experiments.veitch2021.comparison import compare
from textexp.experiments.veitch2021.reviews import review_task, with_sentiment
from textexp.training.task import Task


def run(options: ExperimentOptions) -> Sweep:
    description = "Z is 4 or 5 stars against 1 or 2, and Y whether the helpful votes pass Z's threshold."
    return compare(task(options), options, description)


def task(options: ExperimentOptions) -> Task:
    reviews = with_sentiment(load_reviews(options, paper_rows=1_000_000))
    if not reviews["votes"].any():
        raise CfinvError(f"no review has a helpful vote; name the column of votes with {option('votes')}")
    return review_task(reviews, _labelled, ("unhelpful", "helpful"), Structure.CAUSAL_CONFOUNDED, options)


def _labelled(reviews: pd.DataFrame, gamma: float, rng: np.random.Generator) -> pd.DataFrame:
    rows, y = threshold(reviews["votes"].to_numpy(), gamma, rng, z=reviews["z"].to_numpy())
    return reviews.iloc[rows].assign(y=y)
