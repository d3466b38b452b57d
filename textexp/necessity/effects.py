"""PN and PS of one feature for one label, under one labeller (Joshi, Pan and He 2022).

PN(x, y | context) = P(the label is not y once x is removed), in contexts that have x and the label y.
PS(x, y | context) = P(the label is y once x is inserted), in contexts that have neither.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain, compress, islice, product
from typing import Literal

import numpy as np
import pandas as pd

from cfinv.answers import Answers
from cfinv.errors import CfinvError
from cfinv.stats import Estimate, bounded_mean, proportion
from textexp.backends.classifiers import Classifier
from textexp.texts import Text

# Invariance suits only a feature that does next to nothing, and only one that nearly always suffices is not
# spurious. So the borders lie near 0 and 1, above what clumsy edits of an idle word do to a real model.
PN_NEEDED = 0.15
PS_SWAYS = 0.2
PS_DECIDES = 0.9

_MOST_ROWS_PER_CONTEXT = 20
_TEXTS_ASKED_AGAIN = 60


class Category(StrEnum):
    """The four quadrants."""

    IRRELEVANT = "irrelevant"
    NECESSARY = "necessary"
    REDUNDANT = "redundant"
    ROBUST = "robust"

    @classmethod
    def at(cls, pn: float, ps: float) -> "Category":
        if pn < PN_NEEDED:
            return cls.IRRELEVANT if ps < PS_SWAYS else cls.REDUNDANT
        return cls.NECESSARY if ps < PS_DECIDES else cls.ROBUST


@dataclass(frozen=True)
class Context:
    """PN or PS in one row, over ``draws`` edits. ``counterfactual`` changed the label, if any did.

    ``changed_unedited`` says that a noisy labeller changed it just when asked again about the same text.
    """

    quantity: Literal["pn", "ps"]
    row: int
    value: float
    draws: int
    text: Text = field(repr=False)
    counterfactual: Text = field(repr=False)
    changed_unedited: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class FeatureEffect:
    """Means over ``contexts``. ``settled`` says that both intervals lie within the one category."""

    pn: Estimate
    ps: Estimate
    spuriousness: Estimate
    category: Category | None
    settled: bool
    contexts: tuple[Context, ...]

    flat_estimates = True

    @classmethod
    def over(cls, contexts: Sequence[Context]) -> "FeatureEffect":
        pn, ps = (_share([c for c in contexts if c.quantity == quantity]) for quantity in ("pn", "ps"))
        spuriousness = Estimate(1 - ps.value, 1 - ps.upper, 1 - ps.lower, ps.n)
        if not (pn.n and ps.n):
            return cls(pn, ps, spuriousness, None, False, tuple(contexts))
        corners = {Category.at(*corner) for corner in product((pn.lower, pn.upper), (ps.lower, ps.upper))}
        return cls(pn, ps, spuriousness, Category.at(pn.value, ps.value), len(corners) == 1, tuple(contexts))


def _share(contexts: Sequence[Context]) -> Estimate:
    """The mean, with Clopper and Pearson's interval: values in [0, 1] vary less than 0/1 ones of their mean.

    Noise can both fake a change and hide one. So where there is any, the interval reaches down to that of the
    excess over no edit, and up by the noise.
    """
    share = proportion(sum(each.value for each in contexts), len(contexts))
    if not (noise := sum(each.changed_unedited for each in contexts)):
        return share
    excess = bounded_mean([each.value - each.changed_unedited for each in contexts], (-1, 1))
    return replace(share, lower=max(excess.lower, 0.0), upper=min(share.upper + noise / share.n, 1.0))


@dataclass(frozen=True)
class Interventions:
    """One feature's rows with and without it, in random order, and their counterfactuals."""

    feature: str
    texts: Sequence[Text]
    occurrences: int
    having: Sequence[int]
    lacking: Sequence[int]
    edit: Callable[[Sequence[int]], list[list[Text]]]
    how: tuple[str, str]  # the removals and the insertions, in words


class ModelLabels:
    """Labels from a classifier, which scores no text twice. A text without a usable answer has None."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        self.given: dict[Text, str] = {}
        self.unanswered: set[Text] = set()
        self._second: dict[Text, str | None] = {}
        self._notes: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self.classifier.notes]

    def noise_rate(self) -> Estimate:
        """How often a second answer differs from the first, among the first texts that were labelled."""
        if not self.classifier.may_vary:
            return Estimate(0.0, 0.0, 0.0, 0)
        texts = list(islice(self.given, _TEXTS_ASKED_AGAIN))
        again = zip(texts, self._asked_again(texts), strict=True)
        differ = [name != self.given[text] for text, name in again if name is not None]
        return proportion(sum(differ), len(differ))

    def unedited(self, subject: Interventions, rows: Sequence[int]) -> Sequence[str | None]:
        """The control for an edit: a second label of each row, which is the first where there is no noise."""
        if self.noise_rate().value > 0:
            return self._asked_again([subject.texts[row] for row in rows])
        return list(self.factual(subject, rows))

    def _asked_again(self, texts: Sequence[Text]) -> list[str | None]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._second]:
            self._second.update(zip(new, self.classifier.again(1).answer(new).names, strict=True))
        return [self._second[text] for text in texts]

    def predict(self, texts: Sequence[Text]) -> np.ndarray:
        if new := [
            text for text in dict.fromkeys(texts) if not (text in self.given or text in self.unanswered)
        ]:
            answers = self.classifier.answer(new)
            is_answered = answers.decisions >= 0
            self.given.update(compress(zip(new, answers.names, strict=True), is_answered))
            self.unanswered.update(compress(new, ~is_answered))
            if not self.given:
                raise CfinvError(f"{self.classifier.name} gave no label. {' '.join(answers.notes)}")
            if is_answered.any():
                self._latest = answers
            if not is_answered.all():
                self._notes = [f"Texts left out for want of a usable answer: {len(self.unanswered):,}."]
        return np.array([self.given.get(text) for text in texts], dtype=object)

    def answers(self, subject: Interventions, rows: Sequence[int]) -> Answers:
        """The decisions on ``rows``, among the classifier's classes."""
        names, form = self.factual(subject, rows), self._latest
        classes = sorted({*self.given.values(), *form.classes}) if form.is_open else form.classes
        decisions = pd.Index(classes).get_indexer(names)
        return replace(
            form, classes=tuple(classes), scores=np.eye(len(classes))[decisions], decisions=decisions
        )

    def factual(self, subject: Interventions, rows: Sequence[int]) -> np.ndarray:
        return self.predict([subject.texts[row] for row in rows])

    def counterfactual(self, subject: Interventions, rows: Sequence[int]) -> list[list[tuple[Text, str]]]:
        """Each row's edits with their labels. One that truncation hides or that gets no answer is dropped."""
        edits = subject.edit(rows)
        owners = [index for index, own in enumerate(edits) for _ in own]
        edited = list(chain(*edits))
        seen = ~self.classifier.is_truncated([subject.texts[rows[index]] for index in owners], edited)
        edited = list(compress(edited, seen))
        labelled: list[list[tuple[Text, str]]] = [[] for _ in rows]
        for index, text, label in zip(compress(owners, seen), edited, self.predict(edited), strict=True):
            labelled[index] += [(text, label)] * (label is not None)
        return labelled


@dataclass(frozen=True, eq=False)
class GivenLabels:
    """Labels that came with pairs of texts."""

    labels: tuple[str, ...]
    y: np.ndarray
    counterfactual_y: np.ndarray

    def answers(self, subject: Interventions, rows: Sequence[int]) -> Answers:
        decisions = pd.Index(self.labels).get_indexer(self.factual(subject, rows))
        return Answers(self.labels, np.eye(len(self.labels))[decisions], decisions, "labels", is_open=True)

    def factual(self, subject: Interventions, rows: Sequence[int]) -> np.ndarray:
        return self.y[list(rows)]

    def unedited(self, subject: Interventions, rows: Sequence[int]) -> Sequence[str | None]:
        return list(self.factual(subject, rows))

    def counterfactual(self, subject: Interventions, rows: Sequence[int]) -> list[list[tuple[Text, str]]]:
        edits = zip(rows, subject.edit(rows), strict=True)
        return [[(text, self.counterfactual_y[row]) for text in own] for row, own in edits]


Labeller = ModelLabels | GivenLabels


def measure(labeller: Labeller, subject: Interventions, y: set[str], contexts: int) -> FeatureEffect:
    """PN and PS of "the label is in ``y``", each over the first ``contexts`` rows that it is defined on."""
    necessity = _contexts(labeller, subject, "pn", lambda label: label in y, contexts)
    return FeatureEffect.over(
        necessity + _contexts(labeller, subject, "ps", lambda label: label not in y, contexts)
    )


def _contexts(
    labeller: Labeller,
    subject: Interventions,
    quantity: Literal["pn", "ps"],
    fits: Callable[[str], bool],
    count: int,
) -> list[Context]:
    """Among rows whose label ``fits``, the share of edits after which it no longer does."""
    # Rows are labelled a few at a time, since most of a large file is never needed.
    waiting = islice(subject.having if quantity == "pn" else subject.lacking, count * _MOST_ROWS_PER_CONTEXT)
    rows: list[int] = []
    while len(rows) < count and (chunk := list(islice(waiting, max(count - len(rows), 32)))):
        labels = labeller.factual(subject, chunk)
        rows += compress(chunk, (label is not None and fits(label) for label in labels))
    found, rows = [], rows[:count]
    answers = zip(rows, labeller.counterfactual(subject, rows), labeller.unedited(subject, rows), strict=True)
    for row, edits, control in answers:
        if edits:
            changed = [text for text, label in edits if not fits(label)]
            example = changed[0] if changed else edits[0][0]
            share, is_noise = len(changed) / len(edits), control is not None and not fits(control)
            found.append(Context(quantity, row, share, len(edits), subject.texts[row], example, is_noise))
    return found
