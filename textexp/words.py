"""The one definition of a word, and replacing words so that case and articles still fit."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import regex

from cfinv.errors import CfinvError

# Scripts that are written without spaces show no boundaries, so there each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
LETTER = r"[^\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
# An apostrophe joins a word ("won't", "O'Brien") unless a clitic follows it ("he's", "John's").
WORD_START = rf"(?<!{LETTER}['\u2019]?)"
WORD_END = rf"(?!{LETTER}|['\u2019](?!(?:s|d|ll|re|ve|m)\b){LETTER})"
_SPACED_LETTER = regex.compile(LETTER)
_ARTICLE_BEFORE = regex.compile(r"(?r)(?<![\w-])(an?)( +)\Z", regex.IGNORECASE)
_VOWEL_SOUND = regex.compile(r"hon[eo]|hour|heir|(?!eu|uk|us[eu]|uni(?![mn])|one\b)[aeiou]", regex.IGNORECASE)

WORD = regex.compile(
    rf"{WORD_START}{LETTER}+(?:['\u2019]{LETTER}+)??{WORD_END}|{_UNSPACED}\p{{M}}*", regex.IGNORECASE
)
_TERM = regex.compile(rf"{WORD.pattern}|[!?]+", regex.IGNORECASE)


def words(text: str) -> list[str]:
    """The words of ``text``, as ``plain_spelling`` writes them."""
    return WORD.findall(plain_spelling(text))


def terms(text: str) -> list[str]:
    """The words of ``text`` and its runs of "!" and "?", which are the features that discovery tries."""
    return _TERM.findall(plain_spelling(text))


def occurrences(texts: Iterable[str]) -> tuple[Any, np.ndarray]:
    """Which ``terms`` each text holds, as a sparse (texts, terms) array of 0 and 1, and the terms."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(analyzer=lambda text: terms(text) or [""], binary=True)
    present, vocabulary = csr_array(counter.fit_transform(texts)), counter.get_feature_names_out()
    return present[:, vocabulary != ""], vocabulary[vocabulary != ""]


def phrase_pattern(phrases: Iterable[str]) -> regex.Pattern[str]:
    """A pattern for any of ``phrases`` as whole words, in any case and spacing. The longest wins."""
    options = []
    for phrase in sorted((phrase.strip() for phrase in phrases), key=len, reverse=True):
        if not phrase:
            raise CfinvError("a word to look for is empty")
        body = r"[ \t\r\n\xa0]+".join(map(regex.escape, phrase.split()))
        start = WORD_START if is_spaced(phrase[0]) and plain_spelling(phrase) != "n't" else ""
        end = WORD_END if is_spaced(phrase[-1]) else ""
        options.append(start + regex.sub(r"['\u2019]", "['\u2019]", body) + end)
    if not options:
        raise CfinvError("the list of words to look for is empty")
    return regex.compile("|".join(options), regex.IGNORECASE)


def is_spaced(character: str) -> bool:
    """Whether ``character`` belongs to a word, in a script that puts spaces between words."""
    return _SPACED_LETTER.match(character) is not None


def plain_spelling(phrase: str) -> str:
    """The form under which two spellings that ``phrase_pattern`` treats alike are equal.

    Unlike ``casefold``, it keeps "ß", so that the result can still be found in the text.
    """
    return " ".join(phrase.replace("\u0130", "i").lower().replace("\u2019", "'").split())


def pieces(phrase: str) -> list[str]:
    """The folded words of ``phrase``, or its characters if it is punctuation."""
    return words(phrase) or list(phrase.strip())


def match_case(new: str, old: str) -> str:
    """``new`` in capitals or with a capital first letter if ``old`` is, and otherwise as it stands."""
    if len(old) > 1 and old.isupper():
        return new.upper()
    return new[:1].upper() + new[1:] if old[:1].isupper() else new


def join(before: str, new: str, old: str) -> str:
    """``before`` and then ``new`` in place of ``old``, with an "a" or "an" that agreed still agreeing."""
    article = _ARTICLE_BEFORE.search(before[-8:])
    if article and new and (len(article[1]) == 2) == bool(_VOWEL_SOUND.match(old)):
        wanted = "an" if _VOWEL_SOUND.match(new) else "a"
        shouted = article[1].isupper() and old.isupper()
        wanted = wanted.upper() if shouted else match_case(wanted, article[1])
        return before[: -len(article[0])] + wanted + article[2] + new
    return before + new


def substitute(
    text: str, pattern: regex.Pattern[str], choose: Callable[[regex.Match[str]], str | None]
) -> str:
    """``text`` with each match replaced, in the match's case, by what ``choose`` returns; None keeps it."""
    pieces, done = [], 0
    for match in pattern.finditer(text):
        new = choose(match)
        if new is not None:
            pieces.append(join(text[done : match.start()], match_case(new, match[0]), match[0]))
            done = match.end()
    return "".join(pieces) + text[done:]
