"""The result of a text sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cfinv.report.views import View
from estimators.sweeps.result import Sweep

_WORDS_SHOWN = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSweep(Sweep):
    """``screened_words`` lists what each screening method's tokenizer skips.

    ``model`` is the folder of the chosen model: None unless models were kept and one was chosen.
    """

    screened_words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    model: Path | None = None

    def view(self) -> View:
        view = super().view()
        remarks = [f"{method} skips {_listed(words)}." for method, words in self.screened_words.items()]
        if self.model is not None:
            remarks.append(f"The chosen model is in {self.model}")
        if self.chosen is None:
            remarks.append("Try more epochs, a larger model or lower strengths.")
        return replace(view, sections=[*view.sections, *remarks])


def _listed(words: Sequence[str]) -> str:
    more = f" and {len(words) - _WORDS_SHOWN:,} more" if len(words) > _WORDS_SHOWN else ""
    return f"the words that give Z away: {' '.join(words[:_WORDS_SHOWN])}{more}" if words else "no word"
