"""Inserting a phrase where the corpus would put it."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import regex

from textexp.words import WORD, fold, is_spaced, join, match_case

_EDGE = ""  # the neighbour at either end of a text
_UNIT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+(?:['\u2019]\w+)*")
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
                self.left[[_EDGE, *neighbours(text[: match.start()][-60:])][-1]] += 1
                self.right[[*neighbours(text[match.end() :][:60]), _EDGE][0]] += 1
                found.append(match[0])
        usual = {fold(spelling): spelling for spelling, _ in reversed(Counter(found).most_common())}
        self.spellings = [usual[fold(spelling)] for spelling in found]

    def insert(self, text: str, random: Random) -> str:
        """``text`` with the phrase, as it is usually spelled, at a random gap."""
        phrase = random.choice(self.spellings)
        units = list(_UNIT.finditer(text))
        if not units:
            return f"{text} {phrase}"
        words = [_EDGE, *(unit[0].lower() for unit in units), _EDGE]
        attaches = WORD.search(phrase) is None or phrase.lower() in ("n't", "n\u2019t")
        gaps = range(attaches, len(units) + 1)
        weights = [self._lift(self.left, words[g]) * self._lift(self.right, words[g + 1]) for g in gaps]
        gap = random.choices(gaps, weights)[0]
        if attaches:
            end = units[gap - 1].end()
            rest = text[end:]
            replaced = _PUNCTUATION.findall(rest)[0].rstrip() if WORD.search(phrase) is None else ""
            return text[:end] + phrase + rest[len(replaced) :]
        space = " " * is_spaced(phrase[0]) or " " * is_spaced(words[1][0])
        if gap == len(units):
            return text[: units[-1].end()] + space + phrase + text[units[-1].end() :]
        start = units[gap].start()
        if gap == 0:
            phrase = match_case(phrase, units[0][0][0])
        return join(text[:start], phrase, words[gap + 1]) + space + text[start:]

    def _lift(self, seen: Counter[str], word: str) -> float:
        return seen[word] * self.total / (self.background[word] + 1) + len(seen)


def neighbours(text: str) -> list[str]:
    return _UNIT.findall(text.lower())


def word_counts(texts: Sequence[str]) -> Counter[str]:
    """How often each word, and the edge of a text, occurs."""
    return Counter(word for text in texts for word in [_EDGE, *neighbours(text)])
