"""One feature, from its occurrences in the data to a finding."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cfinv.errors import CfinvError
from cfinv.stats import Estimate, proportion
from textexp.backends.classifiers import Classifier
from textexp.backends.tokens import Text
from textexp.edits.features import Definition, Editing, Edits
from textexp.necessity.effects import (
    PN_NEEDED,
    PS_SWAYS,
    Category,
    Effect,
    Labeller,
    ModelLabels,
    Worlds,
    measure,
)
from textexp.necessity.result import Finding

_MOST_LABELS_TRIED = 3


@dataclass(frozen=True)
class Corpus:
    """The rows, a random ``order`` of them, and how they are edited: by ``editing`` or as given."""

    texts: Sequence[Text]
    order: list[int]
    editing: Editing
    counterfactuals: Sequence[Text] | None

    def worlds(self, feature: Definition) -> Worlds:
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

        return Worlds(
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


def examine(worlds: Worlds, truth: Labeller, tested: Classifier, contexts: int) -> Finding:
    """The finding for the chosen label, or else for the label that the feature is most associated with.

    A confounded feature can go with one label and cause another, so before it is called irrelevant the
    next labels are tried too.
    """
    model = ModelLabels(tested)
    having, lacking = (truth.factual(worlds, rows[:contexts]) for rows in (worlds.having, worlds.lacking))
    model.factual(
        worlds, [*worlds.having[:contexts], *worlds.lacking[:contexts]]
    )  # a function's labels are now known
    own = truth == model
    meanings = (
        {name: {name} for name in truth.labels} if own else tested.meanings(truth.labels, truth.ordered)
    )
    with_it, without = Counter(having), Counter(lacking)

    def lift(name: str) -> float:
        return with_it[name] / max(len(having), 1) - without[name] / max(len(lacking), 1)

    def finding(name: str) -> Finding:
        effect = measure(truth, worlds, {name}, contexts)
        compared = None if own else measure(model, worlds, meanings[name], contexts)
        return Finding(
            **vars(effect),
            feature=worlds.feature,
            label=name,
            occurrences=worlds.occurrences,
            label_share_with=proportion(with_it[name], len(having)),
            label_share_without=proportion(without[name], len(lacking)),
            removal=worlds.how[0],
            insertion=worlds.how[1],
            model=compared,
            leans=None if compared is None else _leans(compared, effect),
        )

    names = [name for name in truth.labels if tested.chosen in (None, *meanings[name])]
    if not names:
        raise CfinvError(f"the true labels ({', '.join(truth.labels)}) never include {tested.chosen}")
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


def _leans(model: Effect, truth: Effect) -> bool:
    """The label does not need the feature, and the model's PN or PS is above the label's, intervals apart."""
    needed = truth.pn.value >= PN_NEEDED
    swayed = truth.ps.value < PS_SWAYS and model.ps.lower > truth.ps.upper
    return not needed and (model.pn.lower > truth.pn.upper or swayed)
