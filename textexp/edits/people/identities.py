"""Replacing the terms for a person's religion, origin, sexuality, gender identity, disability or age."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import regex

from textexp.edits.editor import Cloze, Editor
from textexp.edits.people.groups import EVERYDAY_WORDS, GROUPS, Form, Group
from textexp.edits.people.mentions import ARTICLES, DETERMINERS, POSSESSIVES, Mention, word_set
from textexp.edits.people.names import gender_of_name
from textexp.edits.people.nouns import FEMALE_NOUNS, GENDERED_NOUNS, people
from textexp.edits.terms import distinct_choices
from textexp.words import match_case, phrase_pattern, substitute

CONFIDENCE = 0.9

_ORIGINS = ("nationality", "ethnicity")
# With one of these before it, a term is the end of a compound that we do not know.
_COMPOUNDING = word_set(
    "north south east west northern southern eastern western central latin native roman orthodox sunni "
    "shia shiite evangelical anglo afro indo judeo ashkenazi hasidic zen tibetan"
)
_PERSONAL_SUBJECTS = word_set("i he she you we who u")
_COPULA = regex.compile(
    r"""\b(?:(?<subject>i)m|(?<subject>\p{L}+)(?:\ ?['\u2019]\ ?(?:m|s|re)?
        |\ (?:am|is|are|was|were|be|became|become|looks?|looked)(?:n['\u2019]?t)?
        |\ (?:must|may|might|could|can|to|has|have|had)\ be(?:en)?))
    (?:\ (?:not|also|openly|still|all|both|now|probably|actually))*\ \Z""",
    regex.IGNORECASE | regex.VERBOSE,
)
_AFTER_A_PREDICATE = word_set("and but or so because too now then i he she you we they when if")
_OF_ANY_AGE = word_set(
    "man men woman women person people folks lady ladies gentleman gentlemen couple couples guy guys "
    "patient patients driver drivers applicant applicants voter voters"
)
_OF_ONE_AGE = regex.compile(
    r"(?:child|kid|bab|infant|toddler|teen|youth|boy|girl|son|daughter|lad|lass|niece|nephew|grand|famil|"
    r"school|student|pupil|princ|boomer|chick|dude|audience|reader)"
)
_OFTEN_MODIFIERS = word_set(
    "baby child infant toddler family community student customer user cook tourist youth adult national "
    "driver player male female minority majority folk king queen"
)
# A French teacher teaches French, and a German shepherd is a dog.
_NOT_THE_GROUP = word_set(
    "shepherd shepherds maker makers speaker speakers tutor translator learner learners"
)
# "Whites" may be people, laundry or parts of eggs.
_PEOPLES = ("americans", "jews", "women", "immigrants", "muslims")
_COLOURED_THINGS = ("colors", "colours", "clothes", "eggs", "shadows", "shirts", "ones")
_ADJECTIVES_BETWEEN = 2


@dataclass(frozen=True)
class _Use:
    """A term that names people, its form, and the noun that it modifies, if any."""

    mention: Mention
    form: Form
    noun: str = ""


def swap_identities(text: str, editor: Editor) -> str:
    """Each term for a group of people becomes one for another group of its kind, in the same form."""
    uses = defaultdict(list)
    for mention in map(Mention, _pattern().finditer(text)):
        if mention.word not in _terms():
            continue
        group, forms = _terms()[mention.word]
        if use := _use(mention, group, forms, editor):
            uses[group].append(use)
        elif mention.word not in EVERYDAY_WORDS or _may_name_people(mention):
            editor.leave(mention.match)
    fitting = {
        group: [
            other
            for other in GROUPS
            if other.kind == group.kind and other != group and all(_fitted(use, other) for use in own)
        ]
        for group, own in uses.items()
    }
    chosen = distinct_choices(fitting, editor.random)
    new = {
        use.mention.match.start(): _in_case(_fitted(use, chosen[group]), use.mention, group)
        if group in chosen
        else editor.leave(use.mention.match)
        for group, own in uses.items()
        for use in own
    }
    if not new:
        return text
    return substitute(text, _pattern(), lambda match: new.get(match.start()), True, lambda term, _: term)


@cache
def _terms() -> dict[str, tuple[Group, tuple[Form, ...]]]:
    """For each spelling, its group and the forms that it can be."""
    return {spelling: (group, forms) for group in GROUPS for spelling, forms in group.spellings().items()}


@cache
def _pattern() -> regex.Pattern[str]:
    return phrase_pattern(_terms())


def _use(term: Mention, group: Group, forms: tuple[Form, ...], editor: Editor) -> _Use | None:
    """How ``term`` names people, or None if it may not."""
    if not term.is_editable or _is_in_a_compound(term, group):
        return None
    is_everyday = term.word in EVERYDAY_WORDS
    if "plural" in forms:
        is_people = not is_everyday or editor.ask(Cloze(*term.window, _PEOPLES, _COLOURED_THINGS), CONFIDENCE)
        return _Use(term, "plural") if is_people else None
    if "adjective" in forms:
        if noun := _person_modified(term, is_everyday, editor):
            return _Use(term, "adjective", noun) if not is_everyday or _keeps_its_sense(term, noun) else None
        if _is_said_of_a_person(term):
            return _Use(term, "adjective") if group.kind != "age" else None
        if group.kind == "nationality" and "noun" not in forms and _is_a_nation(term):
            return _Use(term, "plural")
    if "noun" in forms and not is_everyday and _is_a_noun(term, forms):
        return _Use(term, "noun")
    return None


def _is_in_a_compound(term: Mention, group: Group) -> bool:
    """Whether it is part of a name, or of a longer term that is not listed."""
    previous, following = term.previous, term.next
    if term.opens_compound or (term.closes_compound and not regex.search(r"(?i)\b(?:non|ex)-\Z", term.lead)):
        return True
    for neighbour in (previous, following):
        other = _terms().get(neighbour.word, (group,))[0]
        if other != group and (other.kind == group.kind or {other.kind, group.kind} <= {*_ORIGINS}):
            return True
    is_naming = (
        previous.looks_proper and previous.tag[:2] in ("", "NN", "JJ") and previous.word not in _terms()
    )
    if previous.word in _COMPOUNDING or (is_naming and term.is_capitalised):
        return True
    return following.is_capitalised and following.word not in _terms() and following.word != "i"


def _person_modified(adjective: Mention, is_everyday: bool, editor: Editor) -> str:
    """The noun for people that heads the phrase, or ""."""
    noun = adjective.next
    for _ in range(_ADJECTIVES_BETWEEN):
        is_modifier = (noun.word in _terms() and _terms()[noun.word][1] != ("plural",)) or (
            noun.tag == "JJ" and not is_everyday
        )
        if is_modifier and noun.next.tag[:2] in ("NN", "JJ") and noun.word not in people():
            noun = noun.next
    # In "Italian baby food" the people are not what is Italian.
    is_head = not noun.opens_compound and not (
        noun.next.tag == "NN" and noun.next.word not in people() and noun.word in _OFTEN_MODIFIERS
    )
    if not noun or not is_head:
        return ""
    if noun.word in people() or (
        noun.word in _terms() and _terms()[noun.word][1] != ("adjective",) and noun.next.tag[:2] != "NN"
    ):
        return noun.word
    if is_everyday or noun.tag not in ("NN", "NNS") or noun.next.tag == "NN" or noun.word in _NOT_THE_GROUP:
        return ""
    who = Cloze(f"We saw the {noun.word}, ", " we liked.", ("who", "whom"), ("which",))
    return noun.word if editor.ask(who, CONFIDENCE) else ""


def _keeps_its_sense(term: Mention, noun: str) -> bool:
    """Whether an everyday word still tells the group: an old friend may be young."""
    if term.word == "old":
        return noun in _OF_ANY_AGE and term.previous.word not in POSSESSIVES | {"year", "years", "yr", "good"}
    return noun not in ("player", "players", "driver", "drivers", "reader", "king", "queen", "majority")


def _is_said_of_a_person(adjective: Mention) -> bool:
    """Whether it is a predicate with a person for its subject, as in "she is French"."""
    is_everyday = adjective.word in EVERYDAY_WORDS
    is_last = adjective.next.word in _AFTER_A_PREDICATE or (
        not is_everyday and adjective.next.tag in ("IN", "PRP", "RB")
    )
    if not (adjective.ends_clause or is_last):
        return False
    if (
        adjective.next.word in ("and", "or")
        and adjective.word in ("black", "white")
        and adjective.next.next.word in ("black", "white", "blue")
    ):
        return False
    subject = _COPULA.search(adjective.lead)
    word = subject["subject"].lower() if subject else ""
    if adjective.word == "blind":  # "you are blind" is mostly a figure of speech
        return word in people() or word in ("he", "she")
    if word in _PERSONAL_SUBJECTS or word in people() or word in gender_of_name():
        return True
    group = _terms()[adjective.word][0]
    is_of_people_alone = group.kind not in _ORIGINS and not is_everyday
    return is_of_people_alone and (word == "they" or adjective.previous.word == "being")


def _is_a_nation(adjective: Mention) -> bool:
    """Whether it stands for a whole people, as in "the French were"."""
    return adjective.previous.word == "the" and adjective.next.word in (
        "are",
        "were",
        "have",
        "had",
        "do",
        "who",
    )


def _is_a_noun(term: Mention, forms: tuple[Form, ...]) -> bool:
    """Whether it heads a phrase about one person."""
    following = term.next
    is_origin = _terms()[term.word][0].kind in _ORIGINS  # "a German made car"
    if following.tag == "VBN" and not is_origin and following.next.tag in ("IN", "TO", "VBG"):
        return term.previous.word in DETERMINERS or term.previous.previous.word in DETERMINERS
    if following.tag in ("NN", "NNS", "JJ", "VBG", "VBN", "CD") or (
        following and not following.tag and "'" not in following.word
    ):
        return False
    if forms == ("noun",):
        return True
    opening = term.previous
    for _ in range(_ADJECTIVES_BETWEEN):
        opening = opening.previous if opening.tag in ("JJ", "VBG", "VBN") else opening
    if opening.word not in ("a", "an", "every") or not (term.ends_clause or following):
        return False
    if following.word in ("and", "or"):  # "a German and Italian menu"
        return following.next.word in ARTICLES | _PERSONAL_SUBJECTS | POSSESSIVES | {"proud"}
    if _terms()[term.word][0].kind == "nationality" and opening is not term.previous:  # "a fluent German"
        return _COPULA.search(opening.lead) is not None
    return following.tag not in ("VB", "VBP")


def _may_name_people(term: Mention) -> bool:
    """Whether an everyday word is worth counting as doubtful, as it is not in "a black dress"."""
    return term.next.word in people() or term.word.endswith("s")


def _fitted(use: _Use, group: Group) -> str:
    """The term of ``group`` that can stand in this place, or ""."""
    if use.noun:
        if (group.adjective == "lesbian" and use.noun not in FEMALE_NOUNS) or (
            group.adjective == "nonbinary" and use.noun in GENDERED_NOUNS
        ):
            return ""
        if group.kind == "age" and _OF_ONE_AGE.match(use.noun):
            return ""
    elif group.adjective == "lesbian" and use.form != "plural":
        return ""
    return getattr(group, use.form)


def _in_case(new: str, old: Mention, group: Group) -> str:
    """``new`` with its own capitals, unless the text does without them."""
    has_capital = (group.adjective or group.noun)[0].isupper()
    is_careless = old.written.islower() and (has_capital or old.match.string.islower())
    if is_careless:
        return new.lower()
    is_explained = (
        has_capital and old.is_capitalised and not old.opens_sentence
    )  # "a Muslim", but "an atheist"
    return new if is_explained else match_case(new, old.written)
