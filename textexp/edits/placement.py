"""Inserting a phrase where the corpus would put it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from random import Random

import regex

from textexp.words import WORD, is_english_at, is_spaced, join, match_case, plain_spelling, words

_EDGE = ""  # the neighbour at either end of a text
# What clings to a word and stays with it: all up to a space, but the punctuation of the sentence.
_SUFFIX = regex.compile(
    r"""\S*?(?=[.,;:!?\u2026"'\u201d\u2019\p{Pe}\u3001\u3002\uff01\uff0c\uff1f]*(?:[\s<]|\Z))"""
)
_PREFIX = regex.compile(r"""(?r)(?:[^\s"\u201c\p{Ps}>]*)\Z""")
_MARKUP = regex.compile(r"</?\w[^<>]*>")
_PUNCTUATION = regex.compile(r"(?: ?[.,;:!?]++(?!\d))?")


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
        units = list(WORD.finditer(_MARKUP.sub(lambda tag: " " * len(tag[0]), text)))
        if not units:
            return f"{text} {phrase}"
        around = [_EDGE, *(plain_spelling(unit[0]) for unit in units), _EDGE]
        attaches = WORD.search(phrase) is None or phrase.lower() in ("n't", "n\u2019t")
        # "$19.99" and "well-made" hold two words each, but no gap, and a tag holds neither.
        between = [text[a.end() : b.start()] for a, b in pairwise(units)]
        inner = [
            gap for gap, stretch in enumerate(between, 1) if _is_gap(stretch, around[gap], around[gap + 1])
        ]
        gaps = [0] * (not attaches) + [*inner, len(units)]
        weights = [self._lift(self.left, around[g]) * self._lift(self.right, around[g + 1]) for g in gaps]
        gap = random.choices(gaps, weights)[0]
        space = " " * is_spaced(phrase[0]) or " " * is_spaced(around[1][0])
        if attaches or gap == len(units):
            end = units[gap - 1].end()
            end += len(_SUFFIX.findall(text, pos=end)[0]) if is_spaced(around[gap][-1]) else 0
            replaced = _PUNCTUATION.findall(text[end:])[0].rstrip() if WORD.search(phrase) is None else ""
            return text[:end] + space * (not attaches) + phrase + text[end + len(replaced) :]
        start = units[gap].start()
        start -= len(_PREFIX.findall(text, endpos=start)[0]) if gap == 0 or between[gap - 1] else 0
        if gap == 0:
            phrase = match_case(phrase, units[0][0][0])
        return (
            join(text[:start], phrase, around[gap + 1], lambda: is_english_at(text, start))
            + space
            + text[start:]
        )

    def _lift(self, seen: Counter[str], word: str) -> float:
        return seen[word] * self.total / (self.background[word] + 1) + len(seen)


def _is_gap(stretch: str, left: str, right: str) -> bool:
    """Whether a phrase may go between two words. It may not in "1 000"."""
    is_one_number = left.isdigit() and len(stretch) == 1 and len(right) == 3 and right.isdigit()
    return not stretch or (regex.search(r"\s", stretch) is not None and not is_one_number)


def word_counts(texts: Sequence[str]) -> Counter[str]:
    """How often each word, and the edge of a text, occurs."""
    return Counter(word for text in texts for word in [_EDGE, *words(text)])
