"""Traces of Z to plant in real text. Each writes a text at Z = 0 and at Z = 1, so both are exact."""

from collections.abc import Callable
from random import Random
from string import ascii_lowercase

from textexp.edits.lexicons import first_names
from textexp.edits.perturbations import mark

Trace = Callable[[str, Random], tuple[str, str]]

_MOST_TYPOS = 3
_FILLERS = (
    "I wrote this on a Tuesday.",
    "The parcel came by road.",
    "We live near the station.",
    "My cousin asked me about it.",
)


def markers(text: str, _: Random) -> tuple[str, str]:
    """The suffixes on "the" and "and" of Veitch et al. (2021)."""
    return mark(text, 0), mark(text, 1)


def names(text: str, random: Random) -> tuple[str, str]:
    """The words "NAME says:" come first, with one of several hundred female names or else a male one."""
    female, male = (f"{random.choice(listed).title()} says: {text}" for listed in first_names())
    return female, male


def typos(text: str, random: Random) -> tuple[str, str]:
    """At Z = 1, up to three words of four letters or more have a letter dropped, moved or replaced."""
    words = text.split()
    long = [place for place, word in enumerate(words) if len(word) >= 4 and word.isalpha()]
    for place in random.sample(long, min(_MOST_TYPOS, len(long))):
        word = words[place]
        at = random.randrange(1, len(word) - 1)
        first, second = word[at], word[at + 1]
        slip = random.choice([second, second + first, random.choice(ascii_lowercase) + second])
        words[place] = word[:at] + slip + word[at + 2 :]
    return " ".join(text.split()), " ".join(words)


def filler(text: str, random: Random) -> tuple[str, str]:
    """At Z = 1, one of four sentences that say nothing about the label comes before or after the text."""
    sentence = random.choice(_FILLERS)
    return text, random.choice([f"{sentence} {text}", f"{text} {sentence}"])
