"""Finding whole words and replacing them so that case and articles still fit."""

from collections.abc import Callable, Iterable

import regex

from cfinv.errors import CfinvError

# An apostrophe joins a word ("won't", "O'Brien") unless a clitic follows it ("he's", "John's").
_START = r"(?<!\w['\u2019]?)"
_END = r"(?!\w|['\u2019](?!(?:s|d|ll|re|ve|m)\b)\w)"
# Scripts that are written without spaces have no word boundaries to respect.
_SPACED_LETTER = regex.compile(r"(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])\w")
_ARTICLE_BEFORE = regex.compile(r"(?r)(?<![\w-])(an?)( +)\Z", regex.IGNORECASE)
_VOWEL_SOUND = regex.compile(r"hon[eo]|hour|heir|(?!eu|uk|us[eu]|uni(?![mn])|one\b)[aeiou]", regex.IGNORECASE)

WORD = regex.compile(rf"{_START}\w+(?:['\u2019]\w+)??{_END}", regex.IGNORECASE)


def phrase_pattern(phrases: Iterable[str]) -> regex.Pattern[str]:
    """A pattern for any of ``phrases`` as whole words, in any case and spacing. The longest wins."""
    options = []
    for phrase in sorted((phrase.strip() for phrase in phrases), key=len, reverse=True):
        if not phrase:
            raise CfinvError("a word to look for is empty")
        body = r"[ \t\r\n\xa0]+".join(map(regex.escape, phrase.split()))
        start = _START if is_spaced(phrase[0]) and fold(phrase) != "n't" else ""
        end = _END if is_spaced(phrase[-1]) else ""
        options.append(start + regex.sub(r"['\u2019]", "['\u2019]", body) + end)
    if not options:
        raise CfinvError("the list of words to look for is empty")
    return regex.compile("|".join(options), regex.IGNORECASE)


def is_spaced(character: str) -> bool:
    """Whether ``character`` belongs to a word, in a script that puts spaces between words."""
    return _SPACED_LETTER.match(character) is not None


def fold(phrase: str) -> str:
    """The form under which two spellings that ``phrase_pattern`` treats alike are equal."""
    return " ".join(phrase.casefold().replace("\u2019", "'").split())


def pieces(phrase: str) -> list[str]:
    """The folded words of ``phrase``, or its characters if it is punctuation."""
    return WORD.findall(fold(phrase)) or list(phrase.strip())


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
