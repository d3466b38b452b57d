"""Perturbations: edits that turn a text X(z) into a counterfactual X(z')."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from random import Random
from typing import Any

import regex

from cfinv.errors import CfinvError, unknown
from cfinv.progress import progress
from textexp.edits import people
from textexp.edits.lexicons import sentiment_adjectives
from textexp.texts import Text
from textexp.words import WORD, phrase_pattern, plain_spelling, substitute

Perturbation = str | Mapping[str, str] | Callable[[Any], Any]
"""A name in ``PERTURBATIONS``, a {word: replacement} list, or a function from a text (or pair) to another."""

_SUFFIXES = ("yyyyy", "xxxxx")
_MARKABLE = regex.compile(r"(?<!\w['\u2019]?)(the|and)(xxxxx|yyyyy)?(?!\w)", regex.IGNORECASE)
_PAIR_BREAK = "\0"


def mark(text: str, z: int) -> str:
    """Plants Z in a text as a suffix on "the" and "and": "thexxxxx" for 1, and "theyyyyy" for 0.

    Args:
        text: Any English text, marked or not.
        z: 0 or 1.

    Returns:
        The marked text.

    References:
        Veitch et al. (2021), Counterfactual invariance to spurious correlations, appendix B.2.2.
    """
    return _MARKABLE.sub(lambda word: _with_suffix(word[1], _SUFFIXES[z]), text)


def _with_suffix(word: str, suffix: str) -> str:
    return word + (suffix.upper() if word.isupper() else suffix)


def _swap_markers(text: str, _: Random) -> str:
    """Exchange the two markers; a word that has none gets that of Z = 1."""
    return _MARKABLE.sub(
        lambda word: _with_suffix(word[1], _SUFFIXES[(word[2] or "").lower() != _SUFFIXES[1]]), text
    )


@cache
def _opposites() -> dict[str, tuple[str, ...]]:
    negative, positive = sentiment_adjectives()
    return dict.fromkeys(negative, positive) | dict.fromkeys(positive, negative)


def _swap_adjectives(text: str, random: Random) -> str:
    """Each sentiment adjective becomes a random one of the opposite polarity."""
    opposites, chosen = _opposites(), dict[str, str]()

    def choose(match: regex.Match[str]) -> str | None:
        word = match[0].lower()
        return chosen.setdefault(word, random.choice(opposites[word])) if word in opposites else None

    return substitute(text, WORD, choose)


def exclaim(text: str) -> str:
    """Put "!!" in place of the final full stop, as Joshi et al. (2022) do, or else at the end."""
    return text.rstrip().removesuffix(".") + "!!"


def _swap_punctuation(text: str, _: Random) -> str:
    return text.rstrip().rstrip("!") + "." if text.rstrip().endswith("!!") else exclaim(text)


PERTURBATIONS: dict[str, Callable[[str, Random], str]] = {
    "markers": _swap_markers,
    "adjectives": _swap_adjectives,
    "names": people.swap_names,
    "gender": people.swap_gender,
    "identity": people.swap_identities,
    "punctuation": _swap_punctuation,
}


def swap_list(swaps: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each word, in its plain spelling, with its one replacement."""
    replacements: dict[str, str] = {}
    for word, new in swaps:
        if replacements.setdefault(plain_spelling(word), new) != new:
            raise CfinvError(f"the swap list gives {word!r} two replacements")
    return replacements


def _swap_listed(swaps: Mapping[str, str]) -> Callable[[str, Random], str]:
    """All swaps happen at once, so {"he": "she", "she": "he"} exchanges the two."""
    replacements = swap_list(swaps.items())
    pattern = phrase_pattern(swaps)
    return lambda text, _: substitute(text, pattern, lambda match: replacements.get(plain_spelling(match[0])))


def perturb(texts: Iterable[Text], how: Perturbation, seed: int = 0) -> list[Any]:
    """Perturbs texts into counterfactuals, as an invariance test does.

    Edits keep case and touch whole words only. Each depends on the seed and on its own text, not on the
    other rows. The two texts of a pair are edited as one, so a name changes alike in both.

    Args:
        texts: Texts, or pairs of texts.
        how: A built-in perturbation's name, a {word: replacement} list, or a function from a text to another.
        seed: The seed of random edits.

    Returns:
        One counterfactual for each text; where there is nothing to edit, the text itself.

    References:
        Ribeiro et al. (2020), Beyond accuracy: behavioral testing of NLP models with CheckList.
    """
    if callable(how):
        return [how(text) for text in progress(texts, "editing")]
    if isinstance(how, str) and how not in PERTURBATIONS:
        raise unknown("perturbation", how, PERTURBATIONS)
    edit = PERTURBATIONS[how] if isinstance(how, str) else _swap_listed(how)

    def edited(text: Text) -> Text:
        if isinstance(text, str):
            return edit(text, Random(f"{seed} {text}"))
        whole = _PAIR_BREAK.join(part.replace(_PAIR_BREAK, " ") for part in text)
        first, second = edit(whole, Random(f"{seed} {whole}")).split(_PAIR_BREAK)
        return first, second

    return [edited(text) for text in progress(texts, "editing")]
