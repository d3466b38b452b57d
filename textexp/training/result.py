"""The result of a text sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cfinv.errors import listed
from estimators.sweeps.result import Sweep


@dataclass(frozen=True, kw_only=True, eq=False)
class TextSweep(Sweep):
    """A ``Sweep`` of fine-tuned text classifiers.

    Attributes:
        screened_words: The shortcut features that each screening method's tokenizer skips.
        model: The folder of the chosen model; None unless models were kept and one was chosen.
    """

    screened_words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    model: Path | None = None

    def _remarks(self) -> list[str]:
        remarks = [
            f"{method} skips {f'the words that give Z away: {listed(words, 20)}' if words else 'no word'}."
            for method, words in self.screened_words.items()
        ]
        if self.model is not None:
            remarks.append(f"The chosen model is in {self.model}")
        if self.chosen is None:
            remarks.append("Try more epochs, a larger model or lower strengths.")
        return super()._remarks() + remarks
