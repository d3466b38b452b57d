"""Contrast sets, the test for necessary features: one feature under two labels, both to get right."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfinv.alignment import align
from cfinv.errors import CfinvError, option
from cfinv.gates import FEWEST_TESTED, Gated, checked_share, doubt_of_few, is_too_few
from cfinv.levels import check_same_rows
from cfinv.report.phrases import INTERVALS
from cfinv.report.plotting import BLUE, Figure, draw_shares, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate, share
from textexp.backends.classifiers import as_classifier
from textexp.backends.prompted.cache import resumable
from textexp.behavioural import advice
from textexp.behavioural.trials import may_hide
from textexp.edits.display import highlight
from textexp.texts import Text, checked_clusters, checked_labels, checked_texts, shuffled

_MOST_GROUPS_LISTED = 30


@dataclass(frozen=True)
class WrongPair:
    """Two texts with their true and predicted labels."""

    texts: tuple[Text, Text]
    labels: tuple[str, str]
    predictions: tuple[str, str]


@dataclass(frozen=True)
class Contrast(Gated):
    """The result of a contrast set: how often both members of a pair are right.

    Attributes:
        model: The model's name.
        rows: The texts given.
        applied: The pairs scored.
        cut_off: The pairs left out because they differ only past the truncation.
        unanswered: The pairs left out because a member has no usable answer.
        tolerance: The share of wrong pairs that the verdict allows.
        pair_accuracy: The share of pairs with both members right, also called contrast consistency.
        prediction_differs: The share of pairs whose members get different predictions, as they should.
        accuracy_by_label: The accuracy on single members.
        pair_accuracy_by_group: ``pair_accuracy`` in each of up to 30 groups.
        accepted: The model's classes that count as each label.
        notes: How the labels were read.
        examples: The most confident errors.
    """

    model: str
    rows: int
    applied: int
    cut_off: int
    unanswered: int
    tolerance: float
    pair_accuracy: Estimate
    prediction_differs: Estimate
    accuracy_by_label: dict[str, Estimate]
    pair_accuracy_by_group: dict[str, Estimate]
    accepted: dict[str, list[str]]
    notes: tuple[str, ...]
    examples: tuple[WrongPair, ...]

    basis = Basis.ESTIMATED
    flat_estimates = True

    @property
    def gate(self) -> Gate:
        wrong = self.applied - round(self.pair_accuracy.value * self.applied)
        lacking = self.unanswered / (self.applied + self.unanswered)
        may_fail = may_hide(wrong / self.applied, lacking, self.tolerance)
        found = f"both members are right in {self.pair_accuracy:.1%} of pairs"
        found += f", where the tolerance allows {self.tolerance:.1%} to be wrong"
        unanswered = f"{found}, but {self.unanswered:,} more lack an answer and may be wrong" * may_fail
        few = doubt_of_few(f"the {self.rows:,} rows gave fewer than {FEWEST_TESTED} pairs")
        return Gate.decide(
            failed=found * (wrong / self.applied > self.tolerance),
            inconclusive=unanswered or few * is_too_few(self.applied, self.rows // 2),
            passed=found,
        )

    def to_frame(self) -> pd.DataFrame:
        """The accuracy on pairs, on the members of each label, and in each group."""
        return pd.DataFrame({"right on": name, **vars(rate)} for name, rate in self._rates())

    def view(self) -> View:
        sections: list[str | ReportTable] = [
            f"{self.model}: {self.applied:,} pairs of differing labels from {self.rows:,} rows. Its "
            f"prediction differs within {self.prediction_differs:.1%} of them.",
            ReportTable(
                "", ("right on", "accuracy", "n"), [(name, f"{e:.1%}", e.n) for name, e in self._rates()]
            ),
            *self.notes,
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
        pair = (
            "A pair is two similar texts, its members, whose true labels differ. A model that goes by what "
            "they share cannot get both right."
        )
        remedy = "Read the errors for what the model overlooks, and add pairs like them to its training data."
        steps = advice.next_steps(self.verdict, remedy)
        return View(str(self.gate), sections, definitions=[pair, INTERVALS], next_steps=steps, gate=self.gate)

    def plot(self) -> Figure:
        names, rates = zip(*self._rates(), strict=True)
        figure, axes = subplots(size=(7, 1.3 + 0.35 * len(names)))
        draw_shares(axes, names, rates, "Accuracy on contrasting pairs", BLUE)
        axes.set_xlim(0, 1)
        return figure

    def _rates(self) -> list[tuple[str, Estimate]]:
        return [
            ("both members", self.pair_accuracy),
            *((f"members labelled {name}", rate) for name, rate in self.accuracy_by_label.items()),
            *((f"both, in {name}", rate) for name, rate in self.pair_accuracy_by_group.items()),
        ]


@resumable()
def contrast(
    model: Any,
    texts: Iterable[Any],
    y: Iterable[Any],
    *,
    groups: Iterable[Any] | None = None,
    counterfactuals: Iterable[Any] | None = None,
    counterfactual_y: Iterable[Any] | None = None,
    clusters: Iterable[Any] | None = None,
    label: object = None,
    threshold: float | None = None,
    tolerance: float = 0.0,
    examples: int = 5,
    seed: int = 0,
) -> Contrast:
    """A contrast set: accuracy on both members of pairs that share a feature and differ in their true label.

    No row is in two pairs, so the pairs are independent; rows left over are not scored.

    Args:
        model: Anything that ``Classifier`` takes.
        texts: Texts, or pairs of texts.
        y: Their true labels.
        groups: Rows are paired at random within each of these; by default within the whole data.
        counterfactuals: Each text's partner, in place of random pairs.
        counterfactual_y: The partners' true labels.
        clusters: For each row, what it shares with others. Intervals take these as independent, so no pair
            may join two.
        label: As in ``Classifier``. Where ``y`` is 0 and 1, 1 then means this label.
        threshold: As in ``Classifier``.
        tolerance: The share of wrong pairs that the verdict allows.
        examples: How many of the most confident errors to keep.
        seed: The seed of the pairing.

    Returns:
        The accuracy on pairs, with its verdict.

    References:
        Gardner et al. (2020), Evaluating models' local decision boundaries via contrast sets.
    """
    checked_share(tolerance)
    check_same_rows(
        texts=texts, y=y, groups=groups, counterfactuals=counterfactuals, counterfactual_y=counterfactual_y
    )
    check_same_rows(texts=texts, clusters=clusters)
    members = checked_texts(texts)
    owners = checked_clusters(members, clusters)
    rows = len(members)
    if (counterfactuals is None) != (counterfactual_y is None):
        raise CfinvError("counterfactuals that change the label need their own labels: give both")
    grouping = checked_labels(members, groups=[0] * rows if groups is None else groups)
    if counterfactuals is None or counterfactual_y is None:
        truth = checked_labels(members, y=y)
        pairs = _pair_up(members, grouping.codes, truth.codes, seed)
    else:
        truth = checked_labels(members, y=y, counterfactual_y=counterfactual_y)
        members += checked_texts(counterfactuals, "counterfactual", like=members)
        pairs = np.flatnonzero(truth.codes[:rows] != truth.codes[rows:])[:, None] + [0, rows]
    if not len(pairs):
        raise CfinvError("nothing was tested: no two texts that belong together differ in their label")
    if owners is not None and (owners[pairs[:, 0]] != owners[pairs[:, 1] % rows]).any():
        raise CfinvError(
            f"random pairs join rows of two clusters; pair within each, with {option('groups', '--group')}"
        )
    classifier = as_classifier(model, label=label, threshold=threshold)
    if (unanswered := classifier.unanswered()) is not None:
        align(unanswered, y=replace(truth, codes=truth.codes[:0]))  # refused before the long part
    hidden = classifier.is_truncated(*([members[row] for row in side] for side in pairs.T))
    if hidden.all():
        raise CfinvError("nothing was tested: every pair differs only past the model's truncation")
    pairs = pairs[~hidden]
    answers = classifier.answer([members[row] for row in pairs.ravel()])
    is_answered = (answers.decisions.reshape(-1, 2) >= 0).all(1)
    if not is_answered.any():
        raise CfinvError(f"nothing was tested: no pair has two answers. {' '.join(answers.notes)}")
    answers, pairs = answers.take(np.flatnonzero(is_answered.repeat(2))), pairs[is_answered]
    true = truth.codes[pairs]
    alignment = align(answers, y=replace(truth, codes=true.ravel()))
    accepts, labels, predicted = alignment.accepts, answers.classes, answers.decisions.reshape(-1, 2)
    right = accepts[true, predicted]
    both, group = right.all(1), grouping.codes[pairs[:, 0]]
    belief = (answers.scores * accepts[true.ravel()]).sum(1).reshape(-1, 2).min(1)
    listed = grouping.names if 1 < len(grouping.names) <= min(_MOST_GROUPS_LISTED, len(pairs) / 2) else ()

    def rate(happened: np.ndarray, among: Any = slice(None)) -> Estimate:
        """The share in a mask over the pairs, or over their members."""
        own = None if owners is None else owners[pairs % rows if happened.ndim == 2 else pairs[:, 0]][among]
        return share(happened[among], own)

    def wrong_pair(index: int) -> WrongPair:
        (first, second), (a, b), (c, d) = pairs[index], true[index], predicted[index]
        texts = members[first], members[second]
        return WrongPair(texts, (truth.names[a], truth.names[b]), (labels[c], labels[d]))

    return Contrast(
        model=classifier.name,
        rows=rows,
        applied=len(pairs),
        cut_off=int(hidden.sum()),
        unanswered=int((~is_answered).sum()),
        pair_accuracy=rate(both),
        tolerance=tolerance,
        prediction_differs=rate(predicted[:, 0] != predicted[:, 1]),
        accuracy_by_label={name: rate(right, true == code) for code, name in enumerate(truth.names)},
        pair_accuracy_by_group={name: rate(both, group == code) for code, name in enumerate(listed)},
        accepted=alignment.accepted,
        notes=tuple(
            filter(None, [str(alignment), *truth.notes, *grouping.notes, *answers.notes, *classifier.notes])
        ),
        examples=tuple(
            wrong_pair(index) for index in [i for i in np.argsort(belief) if not both[i]][:examples]
        ),
    )


def _pair_up(texts: list[Text], groups: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """As many disjoint pairs of differing labels as each group allows, whatever the order of the rows."""
    waiting: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in shuffled(texts, seed):
        waiting[groups[row]][y[row]].append(row)
    pairs = []
    for by_label in waiting.values():
        while len(piles := sorted(filter(None, by_label.values()), key=len)) > 1:
            pairs.append(sorted([piles[-1].pop(), piles[-2].pop()]))
    return np.array(sorted(pairs), dtype=int).reshape(-1, 2)
