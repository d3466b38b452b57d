"""English nouns for people."""

from functools import cache

from textexp.edits.people.mentions import Mention, word_set

_MALE_AND_FEMALE = """
    man/woman boy/girl father/mother dad/mom daddy/mommy son/daughter brother/sister husband/wife
    boyfriend/girlfriend uncle/aunt nephew/niece grandfather/grandmother grandpa/grandma
    grandson/granddaughter stepfather/stepmother stepson/stepdaughter stepbrother/stepsister
    godson/goddaughter gentleman/lady guy/gal sir/madam king/queen prince/princess emperor/empress
    waiter/waitress widower/widow schoolboy/schoolgirl businessman/businesswoman chairman/chairwoman
    duke/duchess monk/nun fiance/fiancee godfather/godmother grandad/granny papa/mama lad/lass
    salesman/saleswoman policeman/policewoman spokesman/spokeswoman congressman/congresswoman
"""
# The other way round these would be wrong: an actor may be a woman.
_ONE_WAY = "mum/dad hubby/wife actress/actor heroine/hero hostess/host momma/papa"
_PEOPLE = """
    person people folk folks ppl child children kid baby infant toddler teen teenager youth adult male female
    family couple community population minority majority crowd friend neighbor neighbour parent cousin
    relative sibling spouse partner ancestor citizen resident national individual immigrant migrant refugee
    student teacher professor scholar doctor nurse patient lawyer engineer scientist worker employee employer
    colleague coworker boss manager applicant candidate customer client tenant owner voter leader politician
    president soldier officer cop veteran actor author writer poet artist singer musician player athlete
    driver chef cook farmer tourist guest visitor user reader member activist victim dude chick lad character
    protagonist troop boomer settler professional businessperson graduate audience lass mate buddy roommate
    server bartender barista cashier receptionist host hostess stylist therapist technician dentist mechanic
    instructor trainer coach director producer filmmaker comedian villain critic journalist reporter
    priest nun monk cleric clergy imam rabbi preacher pastor missionary pilgrim martyr convert believer
    extremist fundamentalist fanatic terrorist militant nationalist supremacist racist rapist criminal
    gangster thug killer murderer invader warrior ruler slave prisoner peasant merchant trader sailor
    senator mayor official diplomat spy civilian taxpayer liberal conservative feminist supporter viewer
    group household staff crew public patron bride groom
    guard gang savage counterpart commentator filth bloke fella bro bitch bastard idiot whore slut scum
"""
_IRREGULAR = {"wife": "wives", "hero": "heroes"}


def plural(noun: str) -> str:
    if noun.endswith("man"):
        return noun[:-2] + "en"
    if noun.endswith("y") and noun[-2] not in "aeou":
        return noun[:-1] + "ies"
    return _IRREGULAR.get(noun, noun + "es" if noun.endswith("s") else noun + "s")


def _pairs(listed: str) -> dict[str, str]:
    pairs = [pair.split("/") for pair in listed.split()]
    return {form(one): form(other) for one, other in pairs for form in (str, plural)}


_FEMALE_OF = _pairs(_MALE_AND_FEMALE)
GENDERED_NOUNS = _FEMALE_OF | {female: male for male, female in _FEMALE_OF.items()} | _pairs(_ONE_WAY)
FEMALE_NOUNS = frozenset(_FEMALE_OF.values()) | {"female", "females"}


@cache
def people() -> frozenset[str]:
    """Common nouns that name people and little else."""
    nouns = word_set(_PEOPLE)
    return nouns | {plural(noun) for noun in nouns} | frozenset(GENDERED_NOUNS)


def person_after(modifier: Mention) -> bool:
    """Whether the next word is a noun for people."""
    return modifier.next.word in people()
