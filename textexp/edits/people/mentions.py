"""A word in its text, with its neighbours."""

from collections.abc import Mapping
from functools import cached_property

import regex

from textexp.english import parts_of_speech
from textexp.words import WORD, is_english_at, plain_spelling, substitute


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ARTICLES = word_set("a an the")
POSSESSIVES = word_set("my your his her our their")
DETERMINERS = ARTICLES | POSSESSIVES | word_set("this that these those every each any some no another")
PREPOSITIONS = word_set(
    "about across after against along among around at before behind beside between by despite during for "
    "from in into like near of on onto over through throughout to toward towards under upon with within "
    "without"
)

_PREVIOUS = regex.compile(r"(?r)[\w'\u2019]+(?=[^\S\n]+\Z)")
_SPACES = regex.compile(r"[^\S\n]+")
_SENTENCE_START = regex.compile(r"""(?r)(?:\A|[.!?:\n\0>"\u201c(]|--)[^\w,;]*\Z""")
_CLAUSE_END = regex.compile(r"""\s*(?:\Z|[!?;:)\]\0\u2026]|[.,](?!\d)|["\u201d](?!\w)|<br)""")
_BEFORE = regex.compile(r"(?r)(?:[^\s\0]+\s*){0,12}\Z")
_AFTER = regex.compile(r"(?:\s*[^\s\0]+){0,10}")
_REACH = 120  # characters; bounds every look to the side, so that a long text takes linear time


class Mention:
    """A word or phrase in a text. Its neighbours are the words that only spaces part from it.

    Where there is no neighbour, an empty mention stands in, which is false and has no neighbours itself.
    """

    def __init__(self, match: regex.Match[str]) -> None:
        self.match, self.written, self.word = match, match[0], plain_spelling(match[0])

    def __bool__(self) -> bool:
        return bool(self.written)

    @cached_property
    def lead(self) -> str:
        return self.match.string[max(self.match.start() - _REACH, 0) : self.match.start()]

    @cached_property
    def tail(self) -> str:
        return self.match.string[self.match.end() : self.match.end() + _REACH]

    @cached_property
    def previous(self) -> "Mention":
        start = self.match.start()
        match = _PREVIOUS.search(self.match.string, max(start - _REACH, 0), start)
        return Mention(match) if match else _NOTHING

    @cached_property
    def next(self) -> "Mention":
        spaces = _SPACES.match(self.match.string, self.match.end())
        match = spaces and WORD.match(self.match.string, spaces.end())
        return Mention(match) if match else _NOTHING

    @property
    def tag(self) -> str:
        """The word's usual part of speech, or "" for one that the lexicon lacks."""
        return parts_of_speech().get(self.word, "")

    @property
    def is_capitalised(self) -> bool:
        return self.written[:1].isupper() and not self.written.isupper()

    @property
    def opens_sentence(self) -> bool:
        return _SENTENCE_START.search(self.lead) is not None

    @property
    def ends_clause(self) -> bool:
        return _CLAUSE_END.match(self.tail) is not None

    @property
    def looks_proper(self) -> bool:
        """Whether it has a capital that only a name, or a title, would explain."""
        return self.is_capitalised and not (self.opens_sentence and self.tag) and "'" not in self.word[:2]

    @property
    def opens_compound(self) -> bool:
        return regex.match(r"-\w", self.tail) is not None

    @property
    def closes_compound(self) -> bool:
        return regex.search(r"\w-\Z", self.lead[-2:]) is not None

    @property
    def is_in_address(self) -> bool:
        """Whether it is part of a link, a handle, a tag or a file's name."""
        before, after = regex.findall(r"(?r)\S*\Z", self.lead)[0], regex.findall(r"\A\S*", self.tail)[0]
        return bool(regex.search(r"://|www\.|@|#\Z", before)) or bool(
            regex.match(r"\S*@\w|\S*\.(?:com|org|net|jpg|txt)\b", after)
        )

    @property
    def is_editable(self) -> bool:
        """Whether it is a word of running English text."""
        return not self.is_in_address and is_english_at(self.match.string, self.match.start())

    @property
    def window(self) -> tuple[str, str]:
        """The words on either side that a model is shown."""
        return _BEFORE.findall(self.lead)[0], _AFTER.findall(self.tail)[0]


_NOTHING = Mention(next(regex.finditer("", "")))


def replaced(text: str, pattern: regex.Pattern[str], new: Mapping[int, str]) -> str:
    """``text`` with ``new`` words for the matches that start at these places."""
    return substitute(text, pattern, lambda match: new.get(match.start())) if new else text
