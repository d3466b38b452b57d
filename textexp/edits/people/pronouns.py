"""The role of "her" and "his", on which their other gender depends."""

import regex

from textexp.edits.editor import Cloze, Editor
from textexp.edits.people.mentions import ARTICLES, DETERMINERS, POSSESSIVES, PREPOSITIONS, Mention, word_set

CONFIDENCE = 0.9

# No noun phrase goes on with one of these.
_AFTER_A_PHRASE = (
    ARTICLES
    | POSSESSIVES
    | PREPOSITIONS
    | word_set(
        "i you he she it we they him them this that these those some any another but because if when while "
        "as than until since so how what why where who which is was are were has had would should could "
        "does did again too anymore something anything nothing"
    )
) - {"behind", "near", "over", "under", "like", "after"}
# These can follow an object, though the lexicon has them as nouns.
_ADVERBIAL = word_set(
    "today tonight tomorrow yesterday home time times everyday day night upside face head side right way "
    "half part pregnant company hostage prisoner"
)
# These take an object and then a noun or a verb: "gave her flowers", "saw her dance".
_TWO_COMPLEMENTS = regex.compile(
    r"(?:g[ai]v|t[eo]l[ld]|show|sen[dt]|buy|bought|br(?:ing|ought)|offer|hand|teach|taught|ask|call|nam|ma[dk]|"
    r"let|help|see|saw|hear|watch|f[ei]+l|f(?:ou|i)nd|g[eo]t|ke[ep]+|le[af][vt]|fe+d|pa[iy]|cost|ow|wish|"
    r"promis|deny|deni|grant|allow|caus|sav|earn|consider|w[io]n|s[eo]l[ld]|len[dt]|read|serv|ha[dsv]|do|did|"
    r"t[ao]o?k|charg|award|spar|wr[io]t|label|elect|appoint|declar|dr[io]v|want|lik)"
    r"(?:e|e?s|e?d|e?n|[tn]?ing|ten)?"
)
_NO_PREFIX = word_set("for from with during into onto throughout")
_SHARED_POSSESSION = regex.compile(r" and (?:\w+ ){0,2}\w+['\u2019]s\b")
_TWIN_BEFORE = regex.compile(r"\b(his|him)(?: ?/ ?| or )\Z", regex.IGNORECASE)
_TWIN_AFTER = regex.compile(r"(?:\s*/\s*|\s+(?:or|and)\s+)(his|her|him|hers)\b", regex.IGNORECASE)
_OPENING = regex.compile(r""" +["'\u201c\u2018$]""")
_BEFORE_A_NOUN = ("his", "my", "your", "their", "our")
_OBJECTS = ("him", "me", "them", "us")
_STANDING_ALONE = ("hers", "mine", "yours", "theirs", "ours")


def other_gender(pronoun: Mention, editor: Editor) -> str | None:
    """What "her" or "his" becomes, or None if that is in doubt."""
    is_determiner = _is_determiner(pronoun, editor)
    if is_determiner is None:
        return None
    return {"her": ("him", "his"), "his": ("hers", "her")}[pronoun.word][is_determiner]


def _is_determiner(pronoun: Mention, editor: Editor) -> bool | None:
    """Whether it opens a noun phrase. Its neighbours settle most cases, and a model is asked the rest."""
    if pronoun.word == "his" and (twin := _TWIN_AFTER.match(pronoun.tail)):
        return twin[1].lower() != "hers"
    if pronoun.word == "her" and (twin := _TWIN_BEFORE.search(pronoun.lead)):
        return twin[1].lower() == "his"
    if _ends_a_phrase(pronoun):
        return False
    if _opens_a_phrase(pronoun):
        return True
    rivals = _OBJECTS if pronoun.word == "her" else _STANDING_ALONE
    return editor.ask(Cloze(*pronoun.window, _BEFORE_A_NOUN, rivals), CONFIDENCE)


def _ends_a_phrase(pronoun: Mention) -> bool:
    following = pronoun.next
    if pronoun.ends_clause:
        return True
    if following.word == "and":  # but "her and my house", "his and Ann's house"
        return following.next.word not in POSSESSIVES and not _SHARED_POSSESSION.match(pronoun.tail)
    if following.word not in _AFTER_A_PHRASE or following.opens_compound or following.is_capitalised:
        return False
    if pronoun.word == "his" and following.word in PREPOSITIONS:  # but "his in depth study"
        return (
            following.next.word in DETERMINERS
            or following.next.is_capitalised
            or following.word in _NO_PREFIX
        )
    return True


def _opens_a_phrase(pronoun: Mention) -> bool:
    following = pronoun.next
    if following.word == "own" or (
        following and pronoun.word == "her" and pronoun.written.istitle() and pronoun.opens_sentence
    ):
        return True
    if pronoun.word == "his":
        is_nominal = following.tag[:2] in ("NN", "JJ", "CD", "") or following.opens_compound
        return bool(
            _OPENING.match(pronoun.tail) or (following and is_nominal and "n't" not in following.word)
        )
    is_noun = following.tag in ("NN", "NNS") and following.word not in _ADVERBIAL
    return (
        is_noun
        and not following.word.endswith("ing")
        and not _TWO_COMPLEMENTS.fullmatch(pronoun.previous.word)
    )
