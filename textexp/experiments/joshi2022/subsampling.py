"""Train on one group of a feature, with balanced labels, and test on both groups (Joshi et al. 2022)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfinv.report.plotting import BLUE, ORANGE, Figure, legend_below, subplots
from cfinv.report.views import ReportTable, View
from cfinv.stats import mean, mean_share, scaled
from textexp.backends.models import TextModel
from textexp.experiments.joshi2022.result import FEATURES, JoshiResult
from textexp.experiments.joshi2022.study import OVERLAP, PUNCTUATION, PairStudy, exclaimed, require, texts
from textexp.experiments.options import ExperimentOptions
from textexp.training.recipe import Recipe

_LABELS = ("non-entailment", "entailment")  # hardly any pair of high overlap is neutral
_ONE_GROUP, _CONTROL = "the group with it", "any rows"
_CONDITIONS = [(feature, rows) for feature in (PUNCTUATION, OVERLAP) for rows in (_ONE_GROUP, _CONTROL)]
_FEWEST = 10
_MOST_TEST_ROWS = 1500


def run(options: ExperimentOptions) -> "Subsampled":
    return PairStudy(options, Recipe(batch_size=64, epochs=4)).repeat(_one_seed, Subsampled)


def _one_seed(study: PairStudy, seed: int) -> list[dict[str, Any]]:
    """All four models get the same number of rows of each label."""
    train, test = (
        part.assign(label=np.where(part["label"] == "entailment", _LABELS[1], _LABELS[0]))
        for part in study.parts(seed, held_out=0.3)
    )
    high, low = test[test["high"]], test[test["low"]]
    size = _rarer_label(train[train["high"]], "training pairs of high overlap")
    _rarer_label(high, "test pairs of high overlap")
    _rarer_label(low, "test pairs of low overlap")
    anything, plain = train.groupby("label").head(size), test[:_MOST_TEST_ROWS]
    training = [
        exclaimed(anything),
        exclaimed(anything, anything.groupby("label").cumcount() % 2 == 0),
        train[train["high"]].groupby("label").head(size),
        anything,
    ]
    groups = {PUNCTUATION: (exclaimed(plain), plain), OVERLAP: (high, low)}
    rows = []
    for (feature, trained_on), pairs in zip(_CONDITIONS, training, strict=True):
        model = study.fine_tune(pairs, _LABELS, seed)
        having, lacking = groups[feature]
        rows.append(
            {
                "feature": feature,
                "trained_on": trained_on,
                "seed": seed,
                "accuracy_with": _balanced_accuracy(model, having),
                "accuracy_without": _balanced_accuracy(model, lacking),
                "train_rows": len(pairs),
                "test_rows_with": len(having),
                "test_rows_without": len(lacking),
            }
        )
    return rows


def _rarer_label(pairs: pd.DataFrame, what: str) -> int:
    count = min(int((pairs["label"] == label).sum()) for label in _LABELS)
    require(count, _FEWEST, f"{what} with the rarer label")
    return count


def _balanced_accuracy(model: TextModel, pairs: pd.DataFrame) -> float:
    right = pairs["label"] == np.array(_LABELS)[model.probabilities(texts(pairs)).argmax(1)]
    return float(right.groupby(pairs["label"]).mean().mean())


@dataclass(frozen=True, eq=False)
class Subsampled(JoshiResult):
    """Balanced accuracy of entailment against the rest. Without overlap means with low overlap."""

    def drop(self, feature: str, trained_on: str = _ONE_GROUP) -> pd.Series:
        having, lacking = self._accuracies(feature, trained_on)
        return having - lacking

    def differences(self) -> dict[str, pd.Series]:
        return {
            "accuracy drops more out of distribution for overlap than for !!": (
                self.drop(OVERLAP) - self.drop(PUNCTUATION)
            ),
            "for overlap, it drops more than after training on any rows": (
                self.drop(OVERLAP) - self.drop(OVERLAP, _CONTROL)
            ),
        }

    def view(self) -> View:
        rows = [
            (
                *condition,
                *(f"{mean_share(accuracy):.1%}" for accuracy in self._accuracies(*condition)),
                f"{mean(self.drop(*condition)):.1%}",
            )
            for condition in _CONDITIONS
        ]
        overlap, punctuation = (self.drop(feature).mean() for feature in (OVERLAP, PUNCTUATION))
        headline = (
            f"A model trained only on pairs that have a feature loses {100 * overlap:.1f} points of accuracy "
            "on the "
            f"other pairs if the feature is high word overlap, and {100 * punctuation:.1f} if it is the "
            'marker "!!".'
        )
        columns = ("feature", "trained on", "accuracy with it", "without it", "drop")
        note = f"{self.method} Each model has about {self.runs['train_rows'].mean():,.0f} training rows."
        definitions = [
            FEATURES,
            "A model is trained on the group of pairs that has the feature. Its drop is how much less "
            "accurate it is on those without it, which are out of distribution. Balanced accuracy weighs the "
            "labels alike.",
        ]
        sections: list[str | ReportTable] = [note, ReportTable("", columns, rows), self.directions_table()]
        return View(headline, sections, definitions=definitions, next_steps=self.next_steps())

    def plot(self) -> Figure:
        figure, panels = subplots(1, 2, size=(8, 3.6), sharey=True)
        for axes, feature in zip(panels, (PUNCTUATION, OVERLAP), strict=True):
            for shift, trained_on, colour in ((-0.04, _ONE_GROUP, BLUE), (0.04, _CONTROL, ORANGE)):
                means = [scaled(mean_share(each), 0.01) for each in self._accuracies(feature, trained_on)]
                values = [each.value for each in means]
                errors = np.transpose([(e.value - e.lower, e.upper - e.value) for e in means])
                label = f"trained on {trained_on}"
                axes.errorbar([shift, 1 + shift], values, errors, marker="o", color=colour, label=label)
            groups = ("with !!", "without") if feature == PUNCTUATION else ("high overlap", "low overlap")
            axes.set_xticks([0, 1], groups)
            axes.set(xlim=(-0.4, 1.4), xlabel="test group")
        panels[0].set_ylabel("balanced accuracy (%)")
        legend_below(figure, panels[0], 2)
        figure.suptitle("Subsampling, in and out of distribution")
        return figure

    def _accuracies(self, feature: str, trained_on: str) -> list[pd.Series]:
        runs = self.by_seed(feature=feature, trained_on=trained_on)
        return [runs["accuracy_with"], runs["accuracy_without"]]
