"""The result of a text sweep."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cfinv.errors import listed
from cfinv.report.views import ReportTable, View
from estimators.sweeps.result import Sweep
from estimators.sweeps.runs import Run


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSweep(Sweep):
    """A ``Sweep`` of fine-tuned text classifiers.

    Attributes:
        giveaway_words: The words of the training texts that give Z away, the commonest first.
        terms: With ``swap_words``, each term's test results in the unpenalised run and in the chosen one.
        screened_words: In a folder from release 0.1, the words that each screened model's tokenizer skips.
        model: The folder of the chosen model; None unless models were kept and one was chosen.
    """

    giveaway_words: Sequence[str] = ()
    terms: Sequence[Mapping[str, Any]] = ()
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
        if not self.terms:
            return shown
        last = max(at for at, section in enumerate(shown.sections) if isinstance(section, ReportTable)) + 1
        return replace(shown, sections=[*shown.sections[:last], self._by_term(), *shown.sections[last:]])

    def _by_term(self) -> ReportTable:
        rows = []
        for term, runs in pd.DataFrame(self.terms).groupby("term", sort=False):
            shifts = list(runs["probability_shift"])
            label = max(shifts[0], key=shifts[0].get, default=None)
            cells = [_arrow(runs[metric], ".1f") for metric in ("accuracy", "flip_rate")]
            raised = label and f"{label} {_arrow([shift[label] for shift in shifts], '+.1f')}"
            rows.append([term, int(runs["rows"].iloc[0]), *cells, raised])
        compared = " (unpenalised → chosen)" * (len({row["method"] for row in self.terms}) > 1)
        columns = ["term", "test rows", "accuracy", "flips", "in another's place, raises"]
        return ReportTable(f"Each term on test data, in percent{compared}", columns, rows)

    def _remarks(self) -> list[str]:
        remarks = [
            f"{name} skips: {listed(words, 20) or 'no word'}." for name, words in self.screened_words.items()
        ]
        if self.giveaway_words:
            remarks.append(f"Words that give Z away: {listed(self.giveaway_words, 20)}.")
        if self.model is not None:
            remarks.append(f"The chosen model is in {self.model}")
        if self.chosen is None:
            remarks.append("Try more epochs, a larger model or lower strengths.")
        return super()._remarks() + remarks


def _arrow(shares: Iterable[float], form: str) -> str | None:
    return " → ".join(format(100 * share, form) for share in shares if pd.notna(share)) or None
