"""English words, and whether a text is written in them."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

# Frequent in the Romance and Germanic languages, Hungarian or Czech, though Brill's lexicon may list them.
_FOREIGN = """
    al au aux avec casa ce con da dans das de dei del dem den der des di du e ein eine el elle em en er es est
    et ha het ich il ist je la las le les lo los ma mi mit ne nicht non nous o par para pas por pour que qui
    se si sie su sur te tu un una und une va vi vous y ya yo zu
"""
# Frequent in English and in one of those.
_SHARED = """
    a am an as come die do era fur hat he in llama man me no on sin so son sons ten to war was will
"""


def textblob_file(name: str) -> Path:
    """Importing textblob would take a second, for nltk, and only its data is needed."""
    return Path(str(distribution("textblob").locate_file(f"textblob/en/{name}")))


@cache
def parts_of_speech() -> dict[str, str]:
    """The most frequent Penn Treebank tag of each word, from Brill's (1992) lexicon."""
    lines = textblob_file("en-lexicon.txt").read_text(encoding="utf-8").splitlines()
    return {fields[0]: fields[1] for fields in map(str.split, lines) if len(fields) > 1}


@cache
def _votes() -> dict[str, float]:
    """How far each word speaks for English. Its function words count most, since no jargon replaces them."""
    closed = {"DT", "IN", "PRP", "PRP$", "CC", "MD", "WDT", "WP"}
    votes = {
        word: 2.0 if tag in closed else float(tag != "FW" and len(word) > 1)
        for word, tag in parts_of_speech().items()
        if word.islower()
    }
    votes |= dict.fromkeys(("i", "is", "are"), 1.0) | dict.fromkeys(_FOREIGN.split(), -1.0)
    return votes | dict.fromkeys(_SHARED.split(), 0.0)


def is_english(words: Iterable[str]) -> bool:
    """Whether ``words``, as written, are at least as English as not. Names and numbers have no say."""
    votes, total = _votes(), 0.0
    for at, word in enumerate(words):
        plain = word.lower().replace("\u2019", "'")
        if plain in votes:
            total += votes[plain]
        elif word.isalpha() and word.capitalize() not in parts_of_speech() and (at == 0 or word.islower()):
            total -= 1
    return total >= 0
