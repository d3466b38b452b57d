"""What a feature is: how to see it in a text, how to remove it and how to insert it."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import Any, Literal

from cfinv.errors import CfinvError, unknown, worded
from textexp.edits.blanks import Blanks, Replacement
from textexp.edits.placement import Placement, word_counts
from textexp.texts import Text
from textexp.words import WORD, phrase_pattern, pieces, plain_spelling, words

Part = Literal["first", "second"]
Edits = list[list[Text]]
"""For each text, equally likely counterfactuals."""

_TEXTS_FOR_PLACEMENT = 5000


@dataclass(frozen=True)
class Editing:
    """What the built-in features need in order to edit. ``corpus`` is in random order."""

    replacement: Replacement
    corpus: Sequence[Text]
    draws: int
    seed: int
    _counts: dict[Part, Counter[str]] = field(default_factory=dict)

    def randoms(self, texts: Sequence[Text]) -> Iterator[tuple[Text, Random]]:
        """Each text ``draws`` times, with a generator that depends on the seed and that text alone."""
        for text in texts:
            yield from [(text, Random(f"{self.seed} {text}"))] * self.draws

    def by_text(self, edits: list[Text]) -> Edits:
        return [edits[start : start + self.draws] for start in range(0, len(edits), self.draws)]

    def word_counts(self, part: Part) -> Counter[str]:
        if part not in self._counts:
            self._counts[part] = word_counts(
                [half(text, part) for text in self.corpus[:_TEXTS_FOR_PLACEMENT]]
            )
        return self._counts[part]


class Definition(ABC):
    """A binary feature of texts, with an intervention in each direction."""

    name: str

    @abstractmethod
    def occurs(self, text: Text) -> bool: ...

    @abstractmethod
    def removed(self, texts: Sequence[Text], editing: Editing) -> Edits: ...

    @abstractmethod
    def inserted(self, texts: Sequence[Text], editing: Editing) -> Edits: ...

    @abstractmethod
    def describe(self, editing: Editing) -> tuple[str, str]:
        """The distributions of removals and of insertions, in words."""


@dataclass(frozen=True)
class Feature(Definition):
    """Your own binary feature of texts, with an intervention in each direction.

    Attributes:
        name: What the report calls it.
        present: Whether a text has it.
        remove: From a text that has it to a text, or a list of equally likely texts, that lacks it.
        insert: The reverse.
    """

    name: str
    present: Callable[[Any], object]
    remove: Callable[[Any], Any]
    insert: Callable[[Any], Any]

    def occurs(self, text: Text) -> bool:
        return bool(self.present(text))

    def removed(self, texts: Sequence[Text], editing: Editing) -> Edits:
        return [self._alternatives(self.remove(text)) for text in texts]

    def inserted(self, texts: Sequence[Text], editing: Editing) -> Edits:
        return [self._alternatives(self.insert(text)) for text in texts]

    def describe(self, editing: Editing) -> tuple[str, str]:
        return "removed by the given function", "inserted by the given function"

    def _alternatives(self, edited: Any) -> list[Text]:
        edits = edited if isinstance(edited, list) else [edited]
        if wrong := [edit for edit in edits if not isinstance(edit, str | tuple)]:
            raise CfinvError(f"an edit for the feature {self.name!r} returned {wrong[0]!r:.60}, not a text")
        return edits


class _Blanked(Definition):
    """A feature that is removed by replacing words."""

    part: Part

    @abstractmethod
    def _blanks(self, text: Text, random: Random) -> Blanks: ...

    def removed(self, texts: Sequence[Text], editing: Editing) -> Edits:
        drawn = [(text, self._blanks(text, random)) for text, random in editing.randoms(texts)]
        fills = editing.replacement([blanks for _, blanks in drawn])
        edits = [
            _with_half(text, self.part, blanks.filled(fill))
            for (text, blanks), fill in zip(drawn, fills, strict=True)
        ]
        return editing.by_text(edits)


class Phrase(_Blanked):
    """A word or phrase, or any of several written "no|never". In a pair it belongs to one ``part``."""

    def __init__(self, name: str, part: Part = "second") -> None:
        if part not in ("first", "second"):
            raise unknown("part", part, ("first", "second"))
        phrases = name.split("|") if name.strip("| ") else [name]
        self.name, self.part, self._pattern = name, part, phrase_pattern(phrases)
        self._banned = frozenset(word for each in phrases for word in pieces(each))

    def occurs(self, text: Text) -> bool:
        return self._pattern.search(half(text, self.part)) is not None

    def inserted(self, texts: Sequence[Text], editing: Editing) -> Edits:
        having = (half(text, self.part) for text in editing.corpus if self.occurs(text))
        examples = list(islice(having, _TEXTS_FOR_PLACEMENT))
        placement = Placement(self._pattern, examples, editing.word_counts(self.part))
        edits = [
            _with_half(text, self.part, placement.insert(half(text, self.part), random))
            for text, random in editing.randoms(texts)
        ]
        return editing.by_text(edits)

    def describe(self, editing: Editing) -> tuple[str, str]:
        return (
            f"every occurrence is {editing.replacement}",
            "one occurrence goes into a gap drawn by how often the feature has those neighbours in the data",
        )

    def _blanks(self, text: Text, random: Random) -> Blanks:
        own = half(text, self.part)
        return Blanks(own, tuple(match.span() for match in self._pattern.finditer(own)), self._banned, random)


class Overlap(_Blanked):
    """Lexical overlap between the two texts of a pair, as a binary feature.

    Args:
        share: The feature is present if this share of the second text's words, or more, occur in the first.
    """

    name = "word overlap"
    part: Part = "second"

    def __init__(self, share: float = 0.8) -> None:
        if not 0 < share <= 1:
            raise CfinvError(f"the share of overlapping words must be above 0 and at most 1, got {share}")
        self.share = share

    def occurs(self, text: Text) -> bool:
        _, shared, others = _overlap(text)
        return bool(shared) and len(shared) >= self._needed(shared, others)

    def inserted(self, texts: Sequence[Text], editing: Editing) -> Edits:
        def raised(text: Text, random: Random) -> Text:
            first, shared, others = _overlap(text)
            spans = sorted(random.sample(others, max(self._needed(shared, others) - len(shared), 0)))
            if not (first and spans):
                return text
            blanks = Blanks(text[1], tuple(spans), frozenset(), random)
            return text[0], blanks.filled(random.choices(first, k=len(spans)))

        return editing.by_text([raised(*drawn) for drawn in editing.randoms(texts)])

    def describe(self, editing: Editing) -> tuple[str, str]:
        return (
            f"the fewest random shared words that take the overlap below {self.share:.0%} are "
            f"{editing.replacement}",
            f"the fewest random other words that raise it to {self.share:.0%} become random words of "
            "the first text",
        )

    def _needed(self, shared: list[tuple[int, int]], others: list[tuple[int, int]]) -> int:
        return math.ceil(self.share * (len(shared) + len(others)) - 1e-9)

    def _blanks(self, text: Text, random: Random) -> Blanks:
        first, shared, others = _overlap(text)
        spans = random.sample(shared, len(shared) - self._needed(shared, others) + 1)
        return Blanks(text[1], tuple(sorted(spans)), frozenset(first), random)


def overlap_share(pair: Text) -> float:
    """The share of the second text's words that occur in the first, in any case."""
    _, shared, others = _overlap(pair)
    return len(shared) / max(len(shared) + len(others), 1)


def _overlap(pair: Text) -> tuple[list[str], list[tuple[int, int]], list[tuple[int, int]]]:
    """The first text's words, and the spans of the second's words that are, and are not, among them."""
    if isinstance(pair, str):
        raise CfinvError(
            f"word overlap is a feature of pairs of texts{worded('', '; give the second with --text-pair')}"
        )
    first = words(pair[0])
    known, spans = set(first), (list[tuple[int, int]](), list[tuple[int, int]]())
    for match in WORD.finditer(pair[1]):
        spans[plain_spelling(match[0]) not in known].append(match.span())
    return first, *spans


def half(text: Text, part: Part) -> str:
    return text if isinstance(text, str) else text[part == "second"]


def _with_half(text: Text, part: Part, new: str) -> Text:
    return new if isinstance(text, str) else (text[0], new) if part == "second" else (new, text[1])
