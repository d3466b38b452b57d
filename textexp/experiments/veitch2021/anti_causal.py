"""Y is the product's category, and selection ties it to the review's sentiment Z (Figures 3 and 5)."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from cfinv.columns import find, has
from cfinv.errors import CfinvError, option, unknown
from cfinv.structure import Structure
from estimators.sweeps.result import Sweep
from textexp.corpora.splits import select
from textexp.experiments.loading import load_reviews
from textexp.experiments.options import ExperimentOptions
from textexp.experiments.veitch2021.comparison import compare
from textexp.experiments.veitch2021.reviews import review_task, with_sentiment
from textexp.training.task import Task

PAPER_TAG = "Clothing"


def run(options: ExperimentOptions) -> Sweep:
    built = task(options)
    y = f"whether the category is {built.labels[1]}"
    return compare(built, options, f"Y is {y}, and Z a rating of 4 or 5 stars against 1 or 2.")


def task(options: ExperimentOptions) -> Task:
    reviews = with_sentiment(load_reviews(options, paper_rows=1_000_000))
    reviews = reviews[reviews["category"].map(len) > 0]
    if reviews.empty:
        raise CfinvError(
            f"no review has a category; name its column with {option('category')}, "
            f"or give Amazon's file of items as {option('metadata')}"
        )
    tags = _positive_tags(reviews["category"], options.design.get("tag", ()))
    reviews = reviews.assign(y=[int(not set(tags).isdisjoint(own)) for own in reviews["category"]])
    name = " or ".join(tags)
    return review_task(reviews, _selected, (f"not {name}", name), Structure.ANTI_CAUSAL, options)


def _positive_tags(categories: pd.Series, asked: str | Sequence[str]) -> list[str]:
    """The tags that make Y = 1: by default the paper's, or else the one that halves the reviews best.

    Whole tags are compared, since every item of the paper's corpus is under "Clothing, Shoes & Jewelry".
    """
    counts = Counter(chain.from_iterable(categories))
    known = [tag for tag, _ in counts.most_common()]
    asked = [asked] if isinstance(asked, str) else asked
    if missing := [tag for tag in asked if not has(known, tag)]:
        raise unknown("tag", missing[0], known)
    if asked:
        return [find(known, tag) for tag in asked]
    halving = min(known, key=lambda tag: abs(2 * counts[tag] - len(categories)))
    return [PAPER_TAG if PAPER_TAG in counts else halving]


def _selected(reviews: pd.DataFrame, gamma: float, rng: np.random.Generator) -> pd.DataFrame:
    return reviews.iloc[select(gamma, rng, y=reviews["y"].to_numpy(), z=reviews["z"].to_numpy())]
