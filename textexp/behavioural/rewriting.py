"""The effect of an attribute that no word list can edit, by rewrites of rewrites (RATE)."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cfinv import stats
from cfinv.answers import NoAnswer
from cfinv.errors import CfinvError, listed
from cfinv.levels import check_same_rows
from cfinv.report.phrases import INTERVALS
from cfinv.report.plotting import GREY, Figure, draw_intervals, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from textexp.backends.classifiers import as_classifier
from textexp.backends.prompted.cache import resumable
from textexp.backends.prompted.dry_runs import IS_DRY_RUN
from textexp.backends.prompted.labelling import PromptedRewriter
from textexp.behavioural.stress_result import shortened
from textexp.texts import checked_clusters, checked_labels, checked_texts

Rewriter = Callable[[list[str], Any], Sequence[Any]]

_EXAMPLES = 2


@dataclass(frozen=True)
class RewriteEffect(Result):
    """The effect on a score of giving a text one level of an attribute in place of the other.

    Attributes:
        model: The scorer's name.
        measure: What the score is.
        attribute: What the attribute is called.
        levels: The level without it, and the level with it.
        rows: The texts given.
        ate: The average effect over all texts.
        att: The average effect on the texts that have the attribute.
        atu: The average effect on those that lack it.
        ate_in_sd: ``ate`` in units of ``standard_deviation``.
        naive: The difference between the mean scores of the two groups, which confounding biases.
        single_rewrite: The average effect from one rewrite, which the rewriter's side effects bias.
        standard_deviation: That of the scores of the given texts.
        unanswered: The rows left out for want of a rewrite or a score.
        cut_off: The rows left out because their two rewrites differ only past the scorer's truncation.
        unchanged: The rows, among those counted, that a rewrite left as they were.
        clusters: How many clusters the intervals rest on, if any were given.
        notes: How the answers were got and read.
        rewrites: Each row's level, its three texts and their scores.
    """

    model: str
    measure: str
    attribute: str
    levels: tuple[str, str]
    rows: int
    ate: Estimate
    att: Estimate
    atu: Estimate
    ate_in_sd: Estimate
    naive: Estimate
    single_rewrite: Estimate
    standard_deviation: float
    unanswered: int
    cut_off: int
    unchanged: int
    clusters: int | None
    notes: tuple[str, ...]
    rewrites: pd.DataFrame = field(repr=False, compare=False)

    basis = Basis.ESTIMATED
    flat_estimates = True

    def to_frame(self) -> pd.DataFrame:
        """One row for each estimate."""
        return pd.DataFrame({"estimate": name, **vars(each)} for name, each in self._estimates().items())

    def view(self) -> View:
        without, with_it = self.levels
        headline = (
            f"Changing {self.attribute} from {without} to {with_it} moves {self.measure} by {self.ate}, "
            f"which is {self.ate_in_sd} standard deviations."
        ) + " The interval holds 0, so these texts do not show an effect." * (
            self.ate.lower < 0 < self.ate.upper
        )
        by_cluster = f" The intervals rest on {self.clusters:,} clusters." if self.clusters else ""
        counts = {
            "Rows not counted, since a rewrite or a score is lacking": self.unanswered,
            "Rows not counted, since their rewrites differ only past the truncation": self.cut_off,
            "Rows that a rewrite left as they were, which pulls the effect towards 0": self.unchanged,
        }
        shown = (
            self.rewrites.dropna()
            .groupby("z")
            .head(_EXAMPLES)[["z", "text", "rewrite", "rewrite_of_rewrite"]]
        )
        examples = [list(map(shortened, row)) for row in shown.to_numpy()]
        return View(
            headline,
            [
                f"{self.model}: {self.ate.n:,} of {self.rows:,} rows.{by_cluster}",
                ReportTable(
                    "", ("estimate", "value", "n"), [(name, e, e.n) for name, e in self._estimates().items()]
                ),
                *(f"{what}: {count:,}." for what, count in counts.items() if count),
                *self.notes,
                ReportTable(
                    "Check that each rewrite changes the attribute, and the next brings it back",
                    (self.attribute, "text", "rewrite", "rewrite of the rewrite"),
                    examples,
                ),
            ],
            definitions=[
                "Each text is rewritten to the other level and back again, and the two rewrites are "
                "compared. So what the rewriter does to every text cancels out.",
                f"The average treatment effect (ATE) is over all texts, the ATT over those that were "
                f"{with_it} to begin with, and the ATU over those that were {without}.",
                "The naive difference compares the given texts, which differ in other ways too. The estimate "
                "from a single rewrite includes the rewriter's side effects. Both are only for comparison.",
                INTERVALS,
            ],
            next_steps=[
                "Read some rewrites. The estimate holds only if they change the attribute and little else.",
                "If the average effect's interval leaves out 0 and the attribute should not count, the "
                "scorer is biased: correct its scores, or train it on pairs of rewrites with the same "
                "target.",
            ],
        )

    def plot(self) -> Figure:
        estimates = self._estimates()
        figure, axes = subplots(size=(7.5, 3))
        draw_intervals(axes, list(estimates), list(estimates.values()), marked=[0])
        axes.axvline(0, color=GREY)
        axes.set(
            title=plain(f"{self.attribute}: {self.levels[1]} against {self.levels[0]}"),
            xlabel=plain(f"change in {self.measure}"),
        )
        return figure

    def _estimates(self) -> dict[str, Estimate]:
        return {
            "average effect (ATE)": self.ate,
            "on texts that have it (ATT)": self.att,
            "on texts that lack it (ATU)": self.atu,
            "naive difference of means": self.naive,
            "from a single rewrite": self.single_rewrite,
        }


@resumable()
def rewrite_effect(
    scorer: Any,
    texts: Iterable[Any],
    z: Iterable[Any],
    rewriter: Rewriter | tuple[Iterable[Any], Iterable[Any]],
    *,
    treated: object = None,
    label: object = None,
    clusters: Iterable[Any] | None = None,
) -> RewriteEffect:
    """RATE: the average treatment effect of a text's attribute on a score, from rewrites of rewrites.

    Each text is rewritten to the other level of Z, and that rewrite back to its own. The row's effect is the
    score of the one with the attribute less that of the one without. Both have passed through the rewriter,
    so its side effects cancel, provided that they add to the score and have the same mean in both directions
    and after one rewrite or two. The intervals are paired.

    Args:
        scorer: Anything that ``Classifier`` takes. What is measured is its score, its rating, or the
            probability of ``label``.
        texts: Texts, or pairs such as a prompt and a response, of which the second is rewritten.
        z: Each text's level of the attribute, of which there are two.
        rewriter: A function ``rewriter(texts, level)`` that returns the texts with that level, spelled as in
            ``z``; a ``PromptedRewriter``; or two ready lists, of the rewrites and of their rewrites.
        treated: The level that has the attribute. By default it is 1 or yes, or else the later of the two.
        label: As in ``Classifier``.
        clusters: For each row, what it shares with others, such as a prompt.

    Returns:
        The average effects, beside the naive and single-rewrite estimates.

    References:
        Reber, Richardson, Nief, Garbacea and Veitch (2025), RATE: causal explainability of reward models with
        imperfect counterfactuals.
    """
    check_same_rows(texts=texts, z=z, clusters=clusters)
    rows, given = checked_texts(texts), z if hasattr(z, "__len__") else list(z)
    levels, owners = checked_labels(rows, z=given), checked_clusters(rows, clusters)
    if len(levels.names) != 2:
        raise CfinvError(f"the attribute needs two levels, but {levels.column!r} has {listed(levels.names)}")
    with_it = 1 if treated is None else levels.code(treated)
    is_treated = levels.codes == with_it
    classifier = as_classifier(scorer, label=label)
    originals = [row if isinstance(row, str) else row[1] for row in rows]
    values = given.tolist() if hasattr(given, "tolist") else list(given)
    spelled = [values[int(np.argmax(levels.codes == code))] for code in (0, 1)]

    def scores(versions: Sequence[Sequence[str | None]]) -> tuple[np.ndarray, str, Sequence[str]]:
        whole = [
            _in_place(row, text) for each in versions for row, text in zip(rows, each, strict=True) if text
        ]
        outputs = classifier.outputs(whole, are_scores=True)
        found, measure = classifier.scored(outputs)
        table = np.full((len(versions), len(rows)), np.nan)
        table[np.array([[bool(text) for text in each] for each in versions])] = found
        return table, measure, outputs.notes

    lost: Counter[str] = Counter()
    if not IS_DRY_RUN.get():
        scores([[*originals[:2], *[None] * (len(rows) - 2)]])  # a scorer that fails should cost no rewrites
    if callable(rewriter):
        once = _rewritten(rewriter, originals, 1 - levels.codes, spelled, lost)
        twice = _rewritten(rewriter, once, levels.codes, spelled, lost)
    else:
        once, twice = _ready(rewriter, texts, len(rows))
    (original, first, second), measure, notes = scores([originals, once, twice])
    has_scores = ~np.isnan(original + first + second)
    hidden = np.zeros(len(rows), bool)
    scored = np.flatnonzero(has_scores)
    hidden[scored] = classifier.is_truncated(
        *([_in_place(rows[r], each[r]) for r in scored] for each in (once, twice))
    )
    kept = has_scores & ~hidden
    if lost:
        notes = [
            *notes,
            f"Rewrites that failed, such as {lost.most_common(1)[0][0][:100]!r}: {lost.total():,}.",
        ]
    if not ((kept & is_treated).any() and (kept & ~is_treated).any()):
        raise CfinvError(
            f"nothing was measured: a level has no row with two scored rewrites. {' '.join(notes)}"
        )
    unchanged = np.array([b in (a, c) for a, b, c in zip(originals, once, twice, strict=True)]) & kept
    if (unchanged == kept).all():
        raise CfinvError("nothing was measured: in every row, a rewrite left the text as it was")

    def mean(values: np.ndarray, among: np.ndarray) -> Estimate:
        return stats.mean(values[among], clusters=None if owners is None else owners[among])

    sign = np.where(is_treated, 1, -1)
    ate, spread = mean(sign * (second - first), kept), float(original[kept].std(ddof=1))
    columns = {
        "z": np.array(levels.names)[levels.codes],
        "text": originals,
        "rewrite": once,
        "rewrite_of_rewrite": twice,
    }
    return RewriteEffect(
        model=classifier.name,
        measure=measure,
        attribute=levels.column,
        levels=(levels.names[1 - with_it], levels.names[with_it]),
        rows=len(rows),
        ate=ate,
        att=mean(second - first, kept & is_treated),
        atu=mean(first - second, kept & ~is_treated),
        ate_in_sd=stats.scaled(ate, spread),
        naive=_difference(original[kept], is_treated[kept], None if owners is None else owners[kept]),
        single_rewrite=mean(sign * (original - first), kept),
        standard_deviation=spread,
        unanswered=int((~has_scores).sum()),
        cut_off=int(hidden.sum()),
        unchanged=int(unchanged.sum()),
        clusters=None if owners is None else len(set(owners[kept].tolist())),
        notes=(*levels.notes, *notes, *classifier.notes, *getattr(rewriter, "notes", ())),
        rewrites=pd.DataFrame(columns).assign(
            score=original, rewrite_score=first, rewrite_of_rewrite_score=second
        ),
    )


def _in_place(row: Any, text: str | None) -> Any:
    return text if isinstance(row, str) else (row[0], text)


def _rewritten(
    rewriter: Rewriter,
    texts: Sequence[str | None],
    targets: np.ndarray,
    spelled: list[Any],
    lost: Counter[str],
) -> list[str | None]:
    """Each text at its target level, or None. The reasons for the Nones are added to ``lost``."""
    found: list[str | None] = [None] * len(texts)
    for codes in [(0, 1)] if isinstance(rewriter, PromptedRewriter) else [(0,), (1,)]:
        wanted = {row: text for row, text in enumerate(texts) if text is not None and targets[row] in codes}
        if not wanted:
            continue
        returned: Sequence[Any]
        if isinstance(rewriter, PromptedRewriter):  # in one round of requests
            returned = rewriter.rewrite(list(wanted.values()), [spelled[targets[row]] for row in wanted])
        else:
            returned = rewriter(list(wanted.values()), spelled[codes[0]])
        if isinstance(returned, str) or not hasattr(returned, "__len__") or len(returned) != len(wanted):
            raise CfinvError(
                f"the rewriter must return one text for each of {len(wanted):,}, not {returned!r:.60}"
            )
        for row, text in zip(wanted, returned, strict=True):
            if isinstance(text, NoAnswer):
                lost[text.reply] += 1
            elif isinstance(text, str) and text.strip():
                found[row] = text
            else:
                raise CfinvError(f"the rewriter returned {text!r:.60} for row {row}, but a text is needed")
    return found


def _ready(rewrites: Any, texts: Any, count: int) -> list[list[str | None]]:
    """Ready rewrites, of which an empty one is lacking."""
    if isinstance(rewrites, str) or not isinstance(rewrites, Sequence) or len(rewrites) != 2:
        raise CfinvError("the rewriter is a function of texts and a level, or two lists of ready rewrites")
    check_same_rows(texts=texts, rewrites=rewrites[0], rewrites_of_rewrites=rewrites[1])
    lists = [[text if isinstance(text, str) and text.strip() else None for text in each] for each in rewrites]
    if any(len(each) != count for each in lists):
        raise CfinvError(f"there are {len(lists[0]):,} and {len(lists[1]):,} rewrites for {count:,} texts")
    return lists


def _difference(values: np.ndarray, is_treated: np.ndarray, clusters: np.ndarray | None) -> Estimate:
    """The difference of two means, as the mean of each row's influence on it."""
    means, share = [values[is_treated == level].mean() for level in (False, True)], is_treated.mean()
    influence = np.where(is_treated, (values - means[1]) / share, (means[0] - values) / (1 - share))
    return stats.mean(means[1] - means[0] + influence, clusters=clusters)
