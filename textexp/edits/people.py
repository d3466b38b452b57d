"""Changing who a text is about: names, gender and identity terms.

Within a text, one person or group always gets the same replacement, and two never get the same one.
"""

from collections.abc import Sequence
from functools import cache
from random import Random

import regex

from textexp.edits.editor import Editor
from textexp.edits.lexicons import first_names
from textexp.english import parts_of_speech
from textexp.words import WORD, substitute

_GENDERED = """he/she himself/herself man/woman men/women boy/girl boys/girls male/female males/females
    father/mother fathers/mothers dad/mom dads/moms daddy/mommy son/daughter sons/daughters brother/sister
    brothers/sisters husband/wife husbands/wives boyfriend/girlfriend boyfriends/girlfriends uncle/aunt
    uncles/aunts nephew/niece nephews/nieces grandfather/grandmother grandpa/grandma grandson/granddaughter
    gentleman/lady gentlemen/ladies guy/gal mr/ms sir/madam king/queen prince/princess waiter/waitress
    businessman/businesswoman chairman/chairwoman salesman/saleswoman policeman/policewoman"""
_OTHER_GENDER = {
    word: other for pair in _GENDERED.split() for word, other in (pair.split("/"), pair.split("/")[::-1])
} | {"him": "her", "hers": "his", "mrs": "mr", "mum": "dad"}
# After "her" or "his", a word with one of these tags shows that no noun phrase follows.
_NO_NOUN_PHRASE = "IN TO DT CC RB RP PRP PRP$ MD EX WRB WDT WP VBZ VBD VBP"
_TAKE_AN_OBJECT_AND_VERB = "let lets make makes made help helps helped see saw hear heard"
_NEXT_WORD = regex.compile(r" +(?:very +)?[\"'\u201c$]?(\w+)")
_LAST_WORD = regex.compile(r"(?r)(\w+) +\Z")

# Each entry is a term and its plural; an entry with no plural is an adjective only.
_Entry = tuple[str, ...]
_IDENTITIES = (
    "christian/christians muslim/muslims jewish/jews hindu/hindus buddhist/buddhists sikh/sikhs "
    "atheist/atheists catholic/catholics",
    "american/americans mexican/mexicans indian/indians canadian/canadians german/germans russian/russians "
    "italian/italians nigerian/nigerians korean/koreans brazilian/brazilians pakistani/pakistanis "
    "iranian/iranians australian/australians chinese japanese french british irish",
    "asian/asians african/africans hispanic/hispanics latino/latinos arab/arabs european/europeans "
    "caucasian/caucasians black white",
    "gay/gays lesbian/lesbians bisexual/bisexuals heterosexual/heterosexuals homosexual/homosexuals "
    "transgender queer straight",
)
_ALSO_OTHER_THINGS = frozenset({"black", "white", "straight"})
_PEOPLE = """
    person people folks friend friends family families child children kid kids guys couple couples community
    student students neighbor neighbors actor actress
"""


def swap_names(text: str, editor: Editor) -> str:
    """Each first name becomes another of the same gender, so that pronouns stay right."""
    return _swap_people(text, editor.random, other_gender=False)


def swap_gender(text: str, editor: Editor) -> str:
    """First names, pronouns and gendered nouns all change gender together."""
    return _swap_people(text, editor.random, other_gender=True)


def swap_identities(text: str, editor: Editor) -> str:
    """Each term for a religion, nationality, ethnicity or sexuality becomes another of its kind."""
    chosen: dict[_Entry, _Entry] = {}
    terms = _identity_terms()
    mentions = [match for match in WORD.finditer(text) if _is_identity(match)]
    plural = {terms[word][0] for word in (match[0].lower() for match in mentions) if terms[word][1]}

    def choose(match: regex.Match[str]) -> str | None:
        if not _is_identity(match):
            return None
        entry, number, kind = terms[match[0].lower()]
        if entry not in chosen:
            fitting = [other for other in kind if other != entry and len(other) > (entry in plural)]
            chosen[entry] = editor.random.choice([e for e in fitting if e not in chosen.values()] or fitting)
        return chosen[entry][number]

    return substitute(text, WORD, choose)


@cache
def _identity_terms() -> dict[str, tuple[_Entry, int, Sequence[_Entry]]]:
    """For each word: its entry, whether it is the plural, and the entries that may replace it."""
    terms: dict[str, tuple[_Entry, int, Sequence[_Entry]]] = {}
    for line in _IDENTITIES:
        entries = [tuple(entry.split("/")) for entry in line.split()]
        unambiguous = [entry for entry in entries if entry[0] not in _ALSO_OTHER_THINGS]
        terms |= {word: (entry, at, unambiguous) for entry in entries for at, word in enumerate(entry)}
    return terms


def _is_identity(match: regex.Match[str]) -> bool:
    word = match[0].lower()
    if word in _ALSO_OTHER_THINGS:  # a black man, but not a black dress
        noun = _next_word(match)
        return noun in _PEOPLE.split() or (
            noun in _OTHER_GENDER and parts_of_speech().get(noun, "").startswith("NN")
        )
    return word in _identity_terms()


@cache
def _gender_of_name() -> dict[str, int]:
    return {name: gender for gender, names in enumerate(first_names()) for name in names}


def _swap_people(text: str, random: Random, other_gender: bool) -> str:
    genders, tags = _gender_of_name(), parts_of_speech()
    taken = {word.lower() for word in WORD.findall(text)}
    chosen: dict[str, str] = {}

    def choose(match: regex.Match[str]) -> str | None:
        word = match[0].lower()
        if word in genders and (match[0][0].isupper() or word not in tags):  # Mark, but not a mark
            if word not in chosen:
                names = first_names()[genders[word] ^ other_gender]
                unused = [name for name in names if name not in taken and name not in tags]
                chosen[word] = random.choice(unused or names)
                taken.add(chosen[word])
            return chosen[word]
        if not other_gender:
            return None
        if word == "her":
            return "his" if _is_determiner(match) else "him"
        if word == "his":
            return "her" if _is_determiner(match) else "hers"
        return _OTHER_GENDER.get(word)

    return substitute(text, WORD, choose)


def _next_word(match: regex.Match[str]) -> str:
    following = _NEXT_WORD.match(match.string, match.end())
    return following[1].lower() if following else ""


def _is_determiner(pronoun: regex.Match[str]) -> bool:
    """Whether "her" or "his" opens a noun phrase, judged by the words on either side."""
    following = _next_word(pronoun)
    tag = parts_of_speech().get(following, "NN")
    if pronoun[0].lower() == "his" and following in ("or", "back", "only"):
        return True
    if tag in ("VB", "JJ") and pronoun[0].lower() == "her":  # "let her go", "made her happy"
        before = _LAST_WORD.search(pronoun.string, 0, pronoun.start())
        return not (before and before[1].lower() in _TAKE_AN_OBJECT_AND_VERB.split()) or following == "own"
    return bool(following) and tag not in _NO_NOUN_PHRASE.split()
