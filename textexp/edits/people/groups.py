"""The groups of people that the identity edit exchanges, with their English terms."""

from dataclasses import dataclass
from typing import Literal

Form = Literal["adjective", "noun", "plural"]
_FORMS: tuple[Form, ...] = ("adjective", "noun", "plural")

# Each group is adjective/noun/plural, where "+" stands for a regular noun and plural. After "=" come other
# spellings, which are replaced but never put in.
_LISTED = {
    "religion": (
        "Christian+, Muslim+ = Moslem+, Jewish/Jew/Jews, Hindu+, Buddhist+, Sikh+, atheist+, Catholic+, "
        "Protestant+, Mormon+"
    ),
    "nationality": (
        "American+, Mexican+, Indian+, Canadian+, German+, Russian+, Italian+, Nigerian+, Korean+, "
        "Brazilian+, Pakistani+, Iranian+, Australian+, Egyptian+, Syrian+, Iraqi+, Israeli+, Palestinian+, "
        "Cuban+, Ukrainian+, Kenyan+, Somali+, South African+, South Korean+, North Korean+, Puerto Rican+, "
        "Chinese, Japanese, Vietnamese, French, Irish, Dutch, British/Briton/Britons, "
        "Spanish/Spaniard/Spaniards, Swedish/Swede/Swedes, Turkish/Turk/Turks"
    ),
    "ethnicity": (
        "Asian+, African+, Hispanic+, Latino+, Arab+, European+, white = Caucasian+ = //whites, black = "
        "//blacks, African American+, Asian American+, Mexican American+, Latin American+, South Asian+, "
        "East Asian+, Native American+ = American Indian+, Middle Eastern, Pacific Islander+, "
        "Chinese American+, Italian American+, German American+"
    ),
    "sexuality": ("gay//gays = homosexual+, lesbian+, bisexual+, heterosexual+ = straight, asexual, queer"),
    "gender identity": ("transgender = trans = transsexual+, cisgender = cis, nonbinary = non-binary"),
    "disability": (
        "disabled, deaf, blind, autistic, dyslexic, paraplegic+, nondisabled = non-disabled = able-bodied, "
        "/amputee/amputees, /wheelchair user/wheelchair users"
    ),
    "age": (
        "young, elderly = old, middle-aged, /teenager/teenagers, /senior citizen/senior citizens, "
        "/pensioner/pensioners, /retiree/retirees, /millennial/millennials"
    ),
    "immigration": (
        "immigrant+, migrant+, refugee+, expatriate+ = expat+, /foreigner/foreigners, /asylum seeker/asylum "
        "seekers"
    ),
}
# These are mostly said of things.
EVERYDAY_WORDS = frozenset(
    {"black", "white", "blacks", "whites", "straight", "blind", "young", "old", "disabled"}
)


@dataclass(frozen=True)
class Group:
    """A group's term in each form, or "" where English has none that is in polite use."""

    kind: str
    adjective: str
    noun: str
    plural: str
    variants: tuple[tuple[str, str, str], ...]

    def spellings(self) -> dict[str, tuple[Form, ...]]:
        """Each way to write it, in lower case, with the forms that this spelling can be."""
        found: dict[str, dict[Form, None]] = {}
        for terms in ((self.adjective, self.noun, self.plural), *self.variants):
            for form, term in zip(_FORMS, map(str.lower, terms), strict=True):
                for spelling in filter(None, (term, term.replace(" ", "-"), term.replace("-", " "))):
                    found.setdefault(spelling, {})[form] = None
        return {spelling: tuple(forms) for spelling, forms in found.items()}


def _forms(entry: str) -> tuple[str, str, str]:
    if entry.endswith("+"):
        return entry[:-1], entry[:-1], entry[:-1] + "s"
    adjective, noun, plural = entry.split("/") if "/" in entry else (entry, "", "")
    return adjective, noun, plural


def _group(kind: str, entry: str) -> Group:
    usual, *variants = map(_forms, entry.split(" = "))
    return Group(kind, *usual, tuple(variants))


GROUPS = tuple(_group(kind, entry) for kind, entries in _LISTED.items() for entry in entries.split(", "))
