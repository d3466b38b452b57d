"""One feature, from its occurrences in the data to a finding."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cfinv.alignment import align
from cfinv.errors import CfinvError, listed
from cfinv.levels import Levels
from cfinv.stats import Estimate, proportion
from textexp.edits.features import Definition, Editing, Edits
from textexp.necessity.effects import (
    PN_NEEDED,
    PS_SWAYS,
    Category,
    FeatureEffect,
    Interventions,
    Labeller,
    ModelLabels,
    measure,
)
from textexp.necessity.result import FeatureFinding
from textexp.texts import Text

_MOST_LABELS_TRIED = 3


@dataclass(frozen=True)
class Corpus:
    """The rows, a random ``order`` of them, and how they are edited: by ``editing`` or as given."""

    texts: Sequence[Text]
    order: list[int]
    editing: Editing
    counterfactuals: Sequence[Text] | None

    def subject(self, feature: Definition) -> Interventions:
        occurs = [feature.occurs(text) for text in self.texts]
        if not any(occurs):
            raise CfinvError(f"the feature {feature.name!r} occurs in none of the {len(occurs):,} texts")
        given, rows = self.counterfactuals, self.order
        if given is not None:
            rows = [row for row in rows if feature.occurs(given[row]) != occurs[row]]
            if not rows:
                raise CfinvError(f"no given counterfactual removes or inserts the feature {feature.name!r}")
        done: dict[int, list[Text]] = {}  # the reference and the model see the same edits

        def edit(wanted: Sequence[int]) -> Edits:
            if given is not None:
                return [[given[row]] for row in wanted]
            if new := [row for row in wanted if row not in done]:
                done.update(zip(new, self._edits(feature, new, removing=occurs[new[0]]), strict=True))
            return [done[row] for row in wanted]

        return Interventions(
            feature=feature.name,
            texts=self.texts,
            occurrences=sum(occurs),
            having=[row for row in rows if occurs[row]],
            lacking=[row for row in rows if not occurs[row]],
            edit=edit,
            how=feature.describe(self.editing) if given is None else ("as in the given pairs",) * 2,
        )

    def _edits(self, feature: Definition, rows: Sequence[int], removing: bool) -> Edits:
        """Only edits that did their job count: deleting "very good" from "very very good good" does not."""
        change = feature.removed if removing else feature.inserted
        drawn = change([self.texts[row] for row in rows], self.editing)
        edits = [[text for text in own if feature.occurs(text) != removing] for own in drawn]
        if not any(edits):
            raise CfinvError(f"no edit {'removed' if removing else 'inserted'} the feature {feature.name!r}")
        return edits


def examine(subject: Interventions, truth: Labeller, model: ModelLabels, contexts: int) -> FeatureFinding:
    """The finding for the chosen label, or else for the label that the feature is most associated with.

    A confounded feature can go with one label and cause another, so before it is called irrelevant the
    next labels are tried too.
    """
    having, lacking = subject.having[:contexts], subject.lacking[:contexts]
    labels = [labeller.factual(subject, [*having, *lacking]) for labeller in (truth, model)]
    unanswered = {row for row, *own in zip([*having, *lacking], *labels, strict=True) if None in own}
    having, lacking = ([row for row in rows if row not in unanswered] for rows in (having, lacking))
    if not (having or lacking):
        raise CfinvError(f"no text that was tried for {subject.feature!r} got a usable answer")
    true, predicted = (labeller.answers(subject, [*having, *lacking]) for labeller in (truth, model))
    own = truth is model
    meanings = {name: [name] for name in true.classes}
    if not own:
        if isinstance(truth, ModelLabels) and len(set(truth.given.values())) == 1:
            raise CfinvError(f"the reference gives every text the label {true.names[0]}, so it shows nothing")
        y = Levels("the reference" if isinstance(truth, ModelLabels) else "y", true.decisions, true.classes)
        meanings = align(predicted, y=y, is_ordered=not true.is_open).accepted
    with_it, without = Counter(true.names[: len(having)]), Counter(true.names[len(having) :])

    def lift(name: str) -> float:
        return with_it[name] / max(len(having), 1) - without[name] / max(len(lacking), 1)

    def finding(name: str) -> FeatureFinding:
        effect = measure(truth, subject, {name}, contexts)
        compared = None if own else measure(model, subject, set(meanings[name]), contexts)
        return FeatureFinding(
            **vars(effect),
            feature=subject.feature,
            label=name,
            occurrences=subject.occurrences,
            label_share_with=proportion(with_it[name], len(having)),
            label_share_without=proportion(without[name], len(lacking)),
            removal=subject.how[0],
            insertion=subject.how[1],
            own_labels=own,
            model=compared,
            leans=None if compared is None else _leans(compared, effect),
        )

    chosen = None if model.classifier.label is None else predicted.classes[-1]
    names = [name for name in true.classes if chosen in (None, *meanings[name])]
    if not names:
        raise CfinvError(f"the true labels ({listed(true.classes)}) never include {chosen}")
    likeliest, *others = sorted(names, key=lift, reverse=True)[:_MOST_LABELS_TRIED]
    first = finding(likeliest)
    if first.leans or first.category is not Category.IRRELEVANT:
        return first
    for other in map(finding, others):
        if other.leans or _exceeds(other.pn, first.pn, PN_NEEDED) or _exceeds(other.ps, first.ps, PS_SWAYS):
            return other
    return first


def _exceeds(rate: Estimate, other: Estimate, border: float) -> bool:
    return rate.value >= border and rate.lower > other.value


def _leans(model: FeatureEffect, truth: FeatureEffect) -> bool | None:
    """The label does not need the feature, and the model's PN or PS is above the label's, intervals apart.

    False takes evidence too: that the label needs it, or that it does not and the model shows no more effect.
    """
    if truth.pn.lower >= PN_NEEDED:
        return False
    if truth.pn.value < PN_NEEDED and (model.pn.lower > truth.pn.upper or model.ps.lower > truth.ps.upper):
        return True
    is_no_higher = model.pn.value <= truth.pn.upper and not model.ps.value > truth.ps.upper
    return False if truth.pn.upper < PN_NEEDED and is_no_higher else None
