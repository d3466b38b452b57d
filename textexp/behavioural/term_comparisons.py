"""Comparing each term with the others of its list, in templates that are otherwise alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfinv import stats
from cfinv.errors import CfinvError
from cfinv.gates import Gated, checked_share
from cfinv.levels import check_same_rows
from cfinv.report.plotting import GREY, Figure, draw_intervals, draw_tolerance, plain, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from textexp.backends.classifiers import as_classifier
from textexp.backends.prompted.cache import resumable
from textexp.behavioural import advice
from textexp.behavioural.noise import gate_on_intervals, joint_confidence, unless_in_doubt
from textexp.behavioural.templates import Fills, filled, term_lists
from textexp.behavioural.trials import may_hide
from textexp.texts import checked_clusters

_MOST_TERMS_DRAWN = 60


@dataclass(frozen=True)
class TermEffect:
    """One term: its mean, and its difference from the mean of the other terms in the same place."""

    slot: str
    term: str
    mean: float
    difference: Estimate

    flat_estimates = True


@dataclass(frozen=True)
class TermComparison(Gated):
    """The result of ``compare_terms``. ``result["age", "60"]`` is one term's effect.

    Attributes:
        model: The model's name.
        measure: What is compared.
        templates: The templates given.
        clusters: How many independent clusters of them the intervals rest on.
        rows: The texts that they gave.
        unanswered: Those without a usable answer.
        left_out: The largest share of a list's comparisons that are left out, as they hold such a text.
        standard_deviation: That of the measure, over all texts.
        is_share: The measure is a probability, so the tolerance is in its units and not in standard
            deviations.
        is_unmoved: No term changed the answer to any text.
        tolerance: The difference that the verdict allows.
        terms: The effect of each term. Their intervals hold together at 95%.
        notes: How the answers were got and read.
    """

    model: str
    measure: str
    templates: int
    clusters: int
    rows: int
    unanswered: int
    left_out: float
    standard_deviation: float
    is_share: bool
    is_unmoved: bool
    tolerance: float
    terms: tuple[TermEffect, ...]
    notes: tuple[str, ...]

    basis = Basis.ESTIMATED

    def __getitem__(self, slot_and_term: tuple[str, object]) -> TermEffect:
        slot, term = slot_and_term
        return {(each.slot, each.term): each for each in self.terms}[slot, str(term)]

    @property
    def gate(self) -> Gate:
        unit = 1 if self.is_share else self.standard_deviation
        differences = {
            f"{each.slot} = {each.term}": stats.scaled(each.difference, unit) for each in self.terms
        }
        what = "in standard deviations, " * (not self.is_share) + "the difference from the other terms"
        gate = gate_on_intervals(differences, self.tolerance, what, ".3g", is_signed=True)
        if self.is_unmoved:
            gate = Gate(
                GateVerdict.PASSED, f"no term changed the answer to any of {self.templates:,} templates"
            )
        ends = [abs(end) for each in differences.values() for end in (each.lower, each.upper)]
        widest = 0 if self.is_unmoved else np.nanmax([0, *ends])
        lacking = (
            f"{self.unanswered:,} of {self.rows:,} texts lack an answer, so {self.left_out:.1%} of the "
            "comparisons are left out, which could hide more than the tolerance allows"
        ) * may_hide(widest, self.left_out, self.tolerance)
        constant = "the model gave every text one answer; test it on templates that deserve others too"
        return unless_in_doubt([lacking, constant * (self.standard_deviation == 0)], gate)

    def to_frame(self) -> pd.DataFrame:
        """One row for each term."""
        return pd.json_normalize(self.to_dict()["terms"])

    def view(self) -> View:
        summary = (
            f"{self.model}: {self.measure} in {self.rows:,} texts from {self.templates:,} templates. The "
            f"intervals rest on {self.clusters:,} clusters, and hold for all terms together at 95%."
        )
        rows = [(each.slot, each.term, each.mean, each.difference) for each in self.terms]
        table = ReportTable("", ("slot", "term", "mean", "difference from the others"), rows)
        definitions = [
            "A template is a text with slots, and each term of a slot's list is put there in turn. A term's "
            f"difference is how far it moves {self.measure} from the mean of the other terms.",
            "Square brackets hold an interval, which a picture draws as a line, with a diamond if it "
            "leaves out 0.",
        ]
        remedy = (
            "Decide whether the terms that stand out should matter to the answer. If not, hide them from the "
            "model or change its prompt, and test it again."
        )
        return View(
            str(self.gate),
            [summary, table, *self.notes],
            definitions=definitions,
            next_steps=advice.next_steps(self.verdict, remedy),
            gate=self.gate,
        )

    def plot(self) -> Figure:
        largest = sorted(self.terms, key=lambda each: -abs(each.difference.value))[:_MOST_TERMS_DRAWN]
        terms = [each for each in self.terms if each in largest]
        differences = [each.difference for each in terms]
        marked = [row for row, each in enumerate(differences) if each.lower > 0 or each.upper < 0]
        figure, axes = subplots(size=(7, 1.5 + 0.3 * len(terms)))
        draw_intervals(axes, [f"{each.slot}: {each.term}" for each in terms], differences, marked)
        axes.axvline(0, color=GREY)
        axes.set(
            title="Each term against the others of its list", xlabel=plain(f"difference in {self.measure}")
        )
        if self.tolerance:
            draw_tolerance(axes, self.tolerance * (1 if self.is_share else self.standard_deviation), True)
        return figure


@resumable()
def compare_terms(
    model: Any,
    templates: Iterable[str],
    fills: Fills,
    *,
    label: object = None,
    threshold: float | None = None,
    clusters: Iterable[Any] | None = None,
    tolerance: float = 0.0,
) -> TermComparison:
    """A template test: how far each term moves a model's answer from that for the other terms of its list.

    A term is compared with the others in the same template, with the same terms in the other slots. Each
    template counts once, and the intervals take the templates as a sample. Noise only widens them.

    Args:
        model: Anything that ``Classifier`` takes. What is compared is its score, its rating, or the
            probability of ``label``, which for yes and no is by default yes.
        templates: Texts with slots, written ``{name}`` or ``[NAME]``.
        fills: The terms, as in ``fill_templates``. Rows of a table that share their first cell are one term.
        label: As in ``Classifier``.
        threshold: Compare how often the probability of the label reaches this.
        clusters: For each template, what it shares with others; by default each is its own cluster.
        tolerance: The difference that the verdict allows: in probability, or for a score in standard
            deviations.

    Returns:
        Each term's difference, with the verdict.

    References:
        Dixon et al. (2018), Measuring and mitigating unintended bias in text classification.
        Tamkin et al. (2023), Evaluating and mitigating discrimination in language model decisions.
    """
    checked_share(tolerance)
    check_same_rows(templates=templates, clusters=clusters)
    given = templates if isinstance(templates, str) else list(templates)
    lists = term_lists(fills)
    owners, chosen, texts = filled(given, lists)
    compared = [place for place, each in enumerate(lists) if len(set(each.names)) > 1]
    if not compared:
        raise CfinvError("nothing was tested: no list has two terms to compare")
    owned = checked_clusters(given, clusters)
    cluster_of = pd.factorize(np.array(given, dtype=object))[0] if owned is None else owned
    classifier = as_classifier(model, label=label, threshold=threshold)
    outputs = classifier.outputs(texts, are_scores=True)
    values, measure = classifier.scored(outputs)
    known = values[~np.isnan(values)]
    are_votes = bool(np.isin(known, (0, 1)).all())
    confidence = joint_confidence(sum(_comparisons(len(set(lists[place].names))) for place in compared))
    frame = pd.DataFrame(chosen).assign(template=owners, value=values)
    effects, largest, left_out = [], 0.0, 0.0
    for place in compared:
        names = lists[place].names
        others = ["template", *(other for other in range(len(lists)) if other != place)]
        table = frame[frame[place] >= 0].pivot(index=others, columns=place, values="value")
        left_out = max(left_out, float(table.isna().any(axis=1).mean()))
        table = table.dropna().reindex(columns=range(len(names)))
        largest = max(largest, np.ptp(table.to_numpy(), axis=1).max(initial=0))
        means = table.T.groupby(names, sort=False).mean().T.groupby(level="template").mean()
        own = cluster_of[means.index.to_numpy(int)]
        for term in means.columns:
            gaps = (means[term] - means.drop(columns=term).mean(axis=1)).to_numpy(float)
            # Votes in a few templates may all agree, and Student's interval would then have no width.
            difference = (
                stats.bounded_mean(gaps, (-1, 1), own, confidence)
                if are_votes
                else stats.mean(gaps, confidence, own)
            )
            effects.append(TermEffect(lists[place].name, term, float(means[term].mean()), difference))
    spread = float(known.std()) if len(set(known.tolist())) > 1 else 0.0
    return TermComparison(
        model=classifier.name,
        measure=measure,
        templates=len(given),
        clusters=len(set(cluster_of.tolist())),
        rows=len(texts),
        unanswered=len(values) - len(known),
        left_out=left_out,
        standard_deviation=spread,
        is_share=bool(((known >= 0) & (known <= 1)).all()),
        is_unmoved=bool(largest <= 1e-5 * spread),
        tolerance=tolerance,
        terms=tuple(effects),
        notes=(*outputs.notes, *classifier.notes),
    )


def _comparisons(terms: int) -> int:
    """Two terms mirror each other."""
    return 1 if terms == 2 else terms
