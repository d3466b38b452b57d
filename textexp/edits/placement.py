"""Inserting a phrase where the corpus would put it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from random import Random

import regex

from textexp.words import WORD, is_english_at, is_spaced, join, match_case, plain_spelling, words

_EDGE = ""  # the neighbour at either end of a text
_CLITIC = regex.compile(r"(?:['\u2019]\w+|%)?")
_PUNCTUATION = regex.compile(r" ?[.,;:!?]*")


class Placement:
    """A distribution over the gaps of a text, from the neighbours that a phrase has in ``texts``.

    A gap between the words l and r has weight P(l | phrase) / P(l) * P(r | phrase) / P(r), with Witten-Bell
    smoothing. So "not" mostly follows an auxiliary, and "!!" ends the text if that is where it is found.
    """

    def __init__(self, pattern: regex.Pattern[str], texts: Sequence[str], background: Counter[str]) -> None:
        self.background, self.total = background, background.total()
        self.left, self.right, found = Counter[str](), Counter[str](), list[str]()
        for text in texts:
            for match in pattern.finditer(text):
                self.left[[_EDGE, *words(text[: match.start()][-60:])][-1]] += 1
                self.right[[*words(text[match.end() :][:60]), _EDGE][0]] += 1
                found.append(match[0])
        usual = {plain_spelling(spelling): spelling for spelling, _ in reversed(Counter(found).most_common())}
        self.spellings = [usual[plain_spelling(spelling)] for spelling in found]

    def insert(self, text: str, random: Random) -> str:
        """``text`` with the phrase, as it is usually spelled, at a random gap."""
        phrase = random.choice(self.spellings)
        units = list(WORD.finditer(text))
        if not units:
            return f"{text} {phrase}"
        around = [_EDGE, *(plain_spelling(unit[0]) for unit in units), _EDGE]
        attaches = WORD.search(phrase) is None or phrase.lower() in ("n't", "n\u2019t")
        # "$19.99" and "well-made" hold two words each, but no gap.
        between = [text[a.end() : b.start()] for a, b in pairwise(units)]
        inner = [gap for gap, stretch in enumerate(between, 1) if not stretch or regex.search(r"\s", stretch)]
        gaps = [0] * (not attaches) + [*inner, len(units)]
        weights = [self._lift(self.left, around[g]) * self._lift(self.right, around[g + 1]) for g in gaps]
        gap = random.choices(gaps, weights)[0]
        space = " " * is_spaced(phrase[0]) or " " * is_spaced(around[1][0])
        if attaches or gap == len(units):
            end = units[gap - 1].end() + len(_CLITIC.findall(text, pos=units[gap - 1].end())[0])
            replaced = _PUNCTUATION.findall(text[end:])[0].rstrip() if WORD.search(phrase) is None else ""
            return text[:end] + space * (not attaches) + phrase + text[end + len(replaced) :]
        start = len(text[: units[gap].start()].rstrip("$\u00a3\u20ac#@+-"))
        if gap == 0:
            phrase = match_case(phrase, units[0][0][0])
        return (
            join(text[:start], phrase, around[gap + 1], lambda: is_english_at(text, start))
            + space
            + text[start:]
        )

    def _lift(self, seen: Counter[str], word: str) -> float:
        return seen[word] * self.total / (self.background[word] + 1) + len(seen)


def word_counts(texts: Sequence[str]) -> Counter[str]:
    """How often each word, and the edge of a text, occurs."""
    return Counter(word for text in texts for word in [_EDGE, *words(text)])
