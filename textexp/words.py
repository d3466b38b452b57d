"""The one definition of a word, and replacing words so that case and articles still fit."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import regex

from cfinv.errors import CfinvError
from textexp.english import is_english

# Scripts that are written without spaces show no boundaries, so there each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
LETTER = r"[^\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
# An apostrophe joins a word ("won't", "O'Brien") unless a clitic follows it ("he's", "John's").
WORD_START = rf"(?<!{LETTER}['\u2019]?)"
WORD_END = rf"(?!{LETTER}|['\u2019](?!(?:s|d|ll|re|ve|m)\b){LETTER})"
# French, Italian and Catalan elide a short word before a vowel ("qu'il"), but "D'Angelo" is a name.
_ELIDED = r"(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|da|de|ne|que|su)ll|quest|un)['\u2019]"
_ELIDES = r"[aeiouh\xe0-\xe6\xe8-\xef\xf2-\xf6\xf9-\xfc\u0153]"
_AFTER_ELISION = rf"(?<={WORD_START}{_ELIDED})(?!(?-i:(?<=[DMNT].)\p{{Lu}}\p{{Ll}}))"
_CHARACTERS_FOR_LANGUAGE = 200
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
    """A pattern for any of ``phrases`` as whole words, in any case and spacing. The longest wins.

    A phrase is also found after an elided word, as "il" is in "qu'il".
    """
    options, heads = [], set()
    for phrase in sorted((phrase.strip() for phrase in phrases), key=len, reverse=True):
        if not phrase:
            raise CfinvError("a word to look for is empty")
        body = r"[ \t\r\n\xa0]+".join(map(regex.escape, phrase.split()))
        start = WORD_START if is_spaced(phrase[0]) and plain_spelling(phrase) != "n't" else ""
        if start and regex.match(_ELIDES, phrase, regex.IGNORECASE):
            start = f"(?:{start}|{_AFTER_ELISION})"
        heads.add(regex.escape(regex.split(r"['\u2019\s]", phrase)[0][:2]))
        end = WORD_END if is_spaced(phrase[-1]) else ""
        options.append(start + regex.sub(r"['\u2019]", "['\u2019]", body) + end)
    if not options:
        raise CfinvError("the list of words to look for is empty")
    # Most places fail on one of two cheap tests, before any of a long list is tried.
    boundary = rf"(?<!{LETTER})" if all(WORD_START in option for option in options) else ""
    return regex.compile(f"{boundary}(?={'|'.join(sorted(heads))})(?:{'|'.join(options)})", regex.IGNORECASE)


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


def breaks_elision(match: regex.Match[str], new: str) -> bool:
    """Whether ``match`` follows an elided word that ``new`` could not follow, as in "l'femme"."""
    is_elided = regex.compile(_AFTER_ELISION, regex.IGNORECASE).match(match.string, match.start())
    return bool(is_elided) and not regex.match(_ELIDES, new, regex.IGNORECASE)


def is_english_at(text: str, place: int) -> bool:
    """Whether the words around ``place`` are English."""
    start = text.rfind(" ", 0, max(place - _CHARACTERS_FOR_LANGUAGE, 0)) + 1
    return is_english(WORD.findall(text, start, place + _CHARACTERS_FOR_LANGUAGE))


def join(before: str, new: str, old: str, in_english: Callable[[], bool]) -> str:
    """``before`` and then ``new`` in place of ``old``, with an English "a" or "an" still agreeing."""
    article = _ARTICLE_BEFORE.search(before[-8:])
    if article and new and (len(article[1]) == 2) == bool(_VOWEL_SOUND.match(old)):
        wanted = "an" if _VOWEL_SOUND.match(new) else "a"
        shouted = article[1].isupper() and old.isupper()
        wanted = wanted.upper() if shouted else match_case(wanted, article[1])
        if wanted != article[1] and in_english():
            return before[: -len(article[0])] + wanted + article[2] + new
    return before + new


def substitute(
    text: str,
    pattern: regex.Pattern[str],
    choose: Callable[[regex.Match[str]], str | None],
    english: bool | None = None,
    cased: Callable[[str, str], str] = match_case,
) -> str:
    """``text`` with each match replaced, in the match's case, by what ``choose`` returns; None keeps it.

    "A" and "an" are kept in agreement if the text is ``english``, which by default its words tell.
    ``cased`` gives a replacement its case, from the replacement and the match.
    """
    pieces, done = [], 0

    def in_english() -> bool:
        return is_english_at(text, match.start()) if english is None else english

    for match in pattern.finditer(text):
        new = choose(match)
        if new is not None:
            pieces.append(join(text[done : match.start()], cased(new, match[0]), match[0], in_english))
            done = match.end()
    return "".join(pieces) + text[done:]
