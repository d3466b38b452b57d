"""The test for necessary features: the same feature under two labels, and both must be right."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.report.plotting import BLUE, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate, proportion
from textexp.backends.classifiers import as_classifier
from textexp.backends.tokens import Text
from textexp.behavioural.display import draw_rates, flat, highlight, percent
from textexp.behavioural.stress_result import checked_tolerance
from textexp.texts import checked_labels, checked_texts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_GROUPS_LISTED = 30


@dataclass(frozen=True)
class WrongPair:
    """Two texts with their true and predicted labels."""

    texts: tuple[Text, Text]
    labels: tuple[str, str]
    predictions: tuple[str, str]


@dataclass(frozen=True)
class Contrast(Result):
    """Figures over the ``applied`` pairs. ``flip_rate`` is how often the prediction differs, as it should."""

    model: str
    rows: int
    applied: int
    cut_off: int
    pair_accuracy: Estimate
    flip_rate: Estimate
    accuracy_by_label: dict[str, Estimate]
    pair_accuracy_by_group: dict[str, Estimate]
    accepted: dict[str, list[str]]
    examples: tuple[WrongPair, ...]

    basis = Basis.ESTIMATED

    def passes(self, tolerance: float = 0.0) -> bool:
        """Whether at most that share of the pairs has a wrong member."""
        wrong = self.applied - round(self.pair_accuracy.value * self.applied)
        return wrong / self.applied <= checked_tolerance(tolerance)

    def to_dict(self) -> dict[str, Any]:
        return flat(super().to_dict())

    def view(self) -> View:
        accepted = "; ".join(f"{name} = {' or '.join(labels)}" for name, labels in self.accepted.items())
        sections: list[str | ReportTable] = [
            f"{self.model}: {self.applied:,} pairs of differing labels from {self.rows:,} rows. Its "
            f"prediction differs within {percent(self.flip_rate)} of them. Intervals are 95%.",
            ReportTable(
                "", ("right on", "accuracy", "n"), [(name, percent(e), e.n) for name, e in self._rates()]
            ),
            f"The data's labels as the model's: {accepted}.",
        ]
        if self.cut_off:
            sections.append(
                f"Pairs not counted, since they differ only past the truncation: {self.cut_off:,}."
            )
        if self.examples:
            rows = [
                (highlight(*pair.texts), " \u2192 ".join(pair.labels), " \u2192 ".join(pair.predictions))
                for pair in self.examples
            ]
            sections.append(ReportTable("The most confident errors", ("pair", "true", "predicted"), rows))
        return View(f"Both members are right in {percent(self.pair_accuracy)} of pairs", sections)

    def plot(self) -> "Figure":
        names, rates = zip(*self._rates(), strict=True)
        figure, axes = subplots(size=(7, 1.3 + 0.35 * len(names)))
        draw_rates(axes, names, rates, "Accuracy on contrasting pairs", BLUE)
        axes.set_xlim(0, 1)
        return figure

    def _rates(self) -> list[tuple[str, Estimate]]:
        return [
            ("both members", self.pair_accuracy),
            *((f"members labelled {name}", rate) for name, rate in self.accuracy_by_label.items()),
            *((f"both, in {name}", rate) for name, rate in self.pair_accuracy_by_group.items()),
        ]


def contrast(
    model: Any,
    texts: Iterable[Any],
    y: Iterable[Any],
    *,
    groups: Iterable[Any] | None = None,
    counterfactuals: Iterable[Any] | None = None,
    counterfactual_y: Iterable[Any] | None = None,
    label: str | int | None = None,
    threshold: float | None = None,
    examples: int = 5,
    seed: int = 0,
) -> Contrast:
    """Accuracy on both members of pairs that share a feature and differ in their true label ``y``.

    A pair is a text and its counterfactual, or two rows of one group (of the whole data, with no ``groups``)
    drawn at random. No row is in two pairs, so the pairs are independent; rows left over are not scored.
    """
    members = checked_texts(texts)
    rows = len(members)
    if (counterfactuals is None) != (counterfactual_y is None):
        raise CfinvError("counterfactuals that change the label need their own labels: give both")
    grouping = checked_labels(members, groups=[0] * rows if groups is None else groups)
    if counterfactuals is None or counterfactual_y is None:
        truth = checked_labels(members, y=y)
        pairs = _pair_up(grouping.codes, truth.codes, np.random.default_rng(seed))
    else:
        truth = checked_labels(members, y=y, counterfactual_y=counterfactual_y)
        members += checked_texts(counterfactuals, "counterfactual", like=members)
        pairs = np.flatnonzero(truth.codes[:rows] != truth.codes[rows:])[:, None] + [0, rows]
    if not len(pairs):
        raise CfinvError("nothing was tested: no two texts that belong together differ in their label")
    classifier = as_classifier(model, label=label, threshold=threshold)
    if classifier.model is not None:
        classifier.meanings(truth.names)  # refused before the long part
    hidden = classifier.cut_off(*([members[row] for row in side] for side in pairs.T))
    if hidden.all():
        raise CfinvError("nothing was tested: every pair differs only past the model's truncation")
    pairs = pairs[~hidden]
    probabilities, predicted = classifier.score([members[row] for row in pairs.ravel()])
    meanings, labels, true = classifier.meanings(truth.names), classifier.labels, truth.codes[pairs]
    accepts = np.array([[name in meanings[level] for name in labels] for level in truth.names])
    predicted = predicted.reshape(-1, 2)
    right = accepts[true, predicted]
    both, group = right.all(1), grouping.codes[pairs[:, 0]]
    belief = (probabilities * accepts[true.ravel()]).sum(1).reshape(-1, 2).min(1)
    listed = grouping.names if 1 < len(grouping.names) <= min(_MOST_GROUPS_LISTED, len(pairs) / 2) else ()

    def wrong_pair(index: int) -> WrongPair:
        (first, second), (a, b), (c, d) = pairs[index], true[index], predicted[index]
        texts = members[first], members[second]
        return WrongPair(texts, (truth.names[a], truth.names[b]), (labels[c], labels[d]))

    return Contrast(
        model=classifier.name,
        rows=rows,
        applied=len(pairs),
        cut_off=int(hidden.sum()),
        pair_accuracy=_share(both),
        flip_rate=_share(predicted[:, 0] != predicted[:, 1]),
        accuracy_by_label={name: _share(right[true == code]) for code, name in enumerate(truth.names)},
        pair_accuracy_by_group={name: _share(both[group == code]) for code, name in enumerate(listed)},
        accepted={name: sorted(meant) for name, meant in meanings.items()},
        examples=tuple(
            wrong_pair(index) for index in [i for i in np.argsort(belief) if not both[i]][:examples]
        ),
    )


def _share(happened: np.ndarray) -> Estimate:
    return proportion(int(happened.sum()), len(happened))


def _pair_up(groups: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many disjoint pairs of differing labels as each group allows, each pair in the rows' order."""
    waiting: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in rng.permutation(len(y)).tolist():
        waiting[groups[row]][y[row]].append(row)
    pairs = []
    for by_label in waiting.values():
        while len(piles := sorted(filter(None, by_label.values()), key=len)) > 1:
            pairs.append(sorted([piles[-1].pop(), piles[-2].pop()]))
    return np.array(sorted(pairs), dtype=int).reshape(-1, 2)
