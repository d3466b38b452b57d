"""The result of a text sweep."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cfinv.errors import listed
from cfinv.report.phrases import tool
from cfinv.report.views import ReportTable, View
from cfinv.stats import scaled
from estimators.sweeps.differences import PairedDifference, Setting
from estimators.sweeps.result import METRIC_NAMES, Sweep
from estimators.sweeps.runs import ERM, Run, setting_name


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSweep(Sweep):
    """A ``Sweep`` of fine-tuned text classifiers.

    Attributes:
        giveaway_words: The words of the training texts that give Z away, the commonest first.
        terms: With ``swap_words``, each term's test results in the unpenalised run and in the chosen one.
        differences: The chosen setting and each method's best against one another on test data, with
            paired bootstrap intervals over the test rows.
        screened_words: In a folder from release 0.1, the words that each screened model's tokenizer skips.
        model: The folder of the chosen model; None unless models were kept and one was chosen.
    """

    giveaway_words: Sequence[str] = ()
    terms: Sequence[Mapping[str, Any]] = ()
    differences: Sequence[PairedDifference] = ()
    screened_words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    model: Path | None = None

    def as_stored(self, stored: Mapping[str, Any]) -> Self:
        """The sweep with the choice that its folder holds, if any.

        Args:
            stored: The folder's result.

        Returns:
            The sweep, whose choice is the model that was exported.
        """
        if not stored:
            return self
        kept = {name: stored[name] for name in ("chosen_strengths", "screened_words")}
        notes = (
            *self.notes,
            "The choice is that of the release that ran this folder, by the rule of its day.",
        )
        return replace(self, chosen=stored["chosen"] and Run(**stored["chosen"]), notes=notes, **kept)

    def view(self) -> View:
        shown = super().view()
        effect = (
            "A term's effect is the change in a label's probability, in points, when the term replaces "
            "another. The label is the one that the term raises most."
        )
        tables: list[str | ReportTable] = [gains] if (gains := self._gains()) else []
        tables += [self._by_term(), effect] if self.terms else []
        last = max(at + 1 for at, section in enumerate(shown.sections) if isinstance(section, ReportTable))
        return replace(shown, sections=[*shown.sections[:last], *tables, *shown.sections[last:]])

    def _gains(self) -> ReportTable | None:
        cells: dict[Setting, dict[str, str]] = {}
        for each in self.differences:
            if each.versus[0] == ERM:
                cells.setdefault(each.of, {})[METRIC_NAMES[each.metric]] = format(scaled(each, 0.01), "+.1f")
        if not cells:
            return None
        title = "Change from the unpenalised model in points, with 95% intervals over the test rows"
        rows = [[setting_name(*setting), *own.values()] for setting, own in cells.items()]
        return ReportTable(title, ["setting", *next(iter(cells.values()))], rows)

    def _by_term(self) -> ReportTable:
        rows = []
        for term, runs in pd.DataFrame(self.terms).groupby("term", sort=False):
            shifts = list(runs["probability_shift"])
            label = max(shifts[0], key=shifts[0].get, default=None)
            cells = [_arrow(runs[metric], ".1f") for metric in ("accuracy", "flip_rate")]
            raised = label and f"P({label}) {_arrow([shift[label] for shift in shifts], '+.1f')}"
            rows.append([term, int(runs["rows"].iloc[0]), *cells, raised])
        compared = " (unpenalised → chosen)" * (len({row["method"] for row in self.terms}) > 1)
        columns = ["term", "test rows", "accuracy", "flips", "its effect"]
        return ReportTable(f"Each term on test data, in percent{compared}", columns, rows)

    def _flips_where_edited(self) -> Iterator[str]:
        """Rows without a counterfactual cannot flip, so they dilute the table's rate."""
        if self.chosen is None or not (edited := self.runs["edited_share"].iloc[0]) < 1:
            return
        flips = self.runs.groupby(["method", "strength"])["flip_rate"].mean() / edited
        compared = self.chosen.method != ERM and (ERM, 0) in flips.index
        plain = f" (unpenalised: {flips[ERM, 0]:.1%})" if compared else ""
        own = flips[self.chosen.method, self.chosen.strength]
        yield f"Of the test rows that the counterfactual changes, the chosen setting flips {own:.1%}{plain}."

    def _passed_over(self) -> Iterator[str]:
        """Where the unpenalised model was kept for its accuracy, what invariance would have cost."""
        if self.chosen is None or self.chosen.method != ERM or "sensitivity" not in self.validation:
            return
        settings = self.validation.groupby(["method", "strength"])[
            ["sensitivity", "accuracy", "collapsed"]
        ].mean()
        plain = settings.loc[(ERM, 0)]
        steadier = settings[
            (settings["collapsed"] == 0) & (2 * settings["sensitivity"] < plain["sensitivity"])
        ]
        if not steadier.empty:
            method, strength = steadier["sensitivity"].idxmin()
            best, run = steadier.loc[(method, strength)], Run(method, float(strength), self.chosen.seed)
            kept = f" Its model is in runs/{run.key}/model." if self.model else ""
            name = setting_name(method, strength)
            yield (
                f"On validation data, {name} is {1 - best['sensitivity'] / plain['sensitivity']:.0%} less "
                f"sensitive to the counterfactuals than the unpenalised model, at an accuracy of "
                f"{best['accuracy']:.1%} against {plain['accuracy']:.1%}.{kept}"
            )

    def _remarks(self) -> list[str]:
        remarks = [
            f"{name} skips: {listed(words, 20) or 'no word'}." for name, words in self.screened_words.items()
        ]
        remarks += [*self._flips_where_edited(), *self._passed_over()]
        if self.giveaway_words:
            remarks.append(f"Words that give Z away: {listed(self.giveaway_words, 20)}.")
        if self.model is not None:
            remarks.append(f"The chosen model is in {self.model}")
        return super()._remarks() + remarks

    def _use(self) -> str:
        if self.model is None:
            return super()._use()
        return f"Test the chosen model on new texts: give its folder to {tool('stress')}."


def _arrow(shares: Iterable[float], form: str) -> str | None:
    return " → ".join(format(100 * share, form) for share in shares if pd.notna(share)) or None
