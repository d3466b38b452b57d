"""Taking words out of a text, and the distributions of what replaces them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Protocol

from cfinv.errors import CfinvError
from textexp.words import is_english_at, is_spaced, join, match_case, pieces


@dataclass(frozen=True)
class Blanks:
    """Stretches of ``text``, in order, to be filled with anything but the ``banned`` words."""

    text: str
    spans: tuple[tuple[int, int], ...]
    banned: frozenset[str]
    random: Random

    def filled(self, fills: Sequence[str]) -> str:
        """The text with a fill for each span, in the span's case. An empty fill leaves no double space."""
        starts = [start for start, _ in self.spans[1:]]
        text = self.text[: self.spans[0][0]]
        for (start, end), stop, fill in zip(self.spans, [*starts, None], fills, strict=True):
            old, after = self.text[start:end], self.text[end:stop]
            if fill:
                text += " " * (is_spaced(text[-1:]) and is_spaced(fill[0]))
                text = (
                    join(text, match_case(fill, old), old, partial(is_english_at, self.text, start)) + after
                )
            elif is_spaced(after[:1]):
                text += " " * is_spaced(text[-1:]) + after
            else:
                text = text.rstrip(" ") + after
        return text.strip()


class Replacement(Protocol):
    """Draws one fill for every span of every ``Blanks``. Its ``str`` states the distribution."""

    def __call__(self, blanks: Sequence[Blanks]) -> list[list[str]]: ...


class Deletion:
    def __call__(self, blanks: Sequence[Blanks]) -> list[list[str]]:
        return [[""] * len(each.spans) for each in blanks]

    def __str__(self) -> str:
        return "deleted"


@dataclass(frozen=True)
class FromList:
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.words or not all(word.strip() for word in self.words):
            raise CfinvError("the list of replacements is empty, or has an empty word")

    def __call__(self, blanks: Sequence[Blanks]) -> list[list[str]]:
        return [[each.random.choice(self._allowed(each.banned))] * len(each.spans) for each in blanks]

    def __str__(self) -> str:
        more = f" and {len(self.words) - 10} more" if len(self.words) > 10 else ""
        listed = ", ".join(self.words[:10])
        return f"replaced by a uniform draw, the feature itself excluded, from: {listed}{more}"

    def _allowed(self, banned: frozenset[str]) -> list[str]:
        """If all are banned, the edit fails to remove the feature, which its caller sees."""
        return [word for word in self.words if not banned.issuperset(pieces(word))] or [*self.words]
