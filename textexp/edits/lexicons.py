"""English word lists, read from the packages that publish them."""

from collections import defaultdict
from functools import cache
from statistics import fmean
from xml.etree import ElementTree

from textexp.english import parts_of_speech, textblob_file

_LEAST_POLARITY = 0.3
# Pattern gives these a polarity, but they name people, insult them or seldom carry an opinion.
_NOT_OPINIONS = """
    gay pregnant sexual sexy erotic retarded blind many own sure full top able available worth free
    vocational primary secondary static elementary intellectual unsalted approximate common mere
"""
# Brill's lexicon tags these as verbs, but in reviews they are adjectives.
_PARTICIPLES = """
    delighted engaging entertaining excited gripping impressed pleased riveting satisfied thrilled annoyed
    bored contrived disappointed disgusted frustrated
"""
# First names that more often mean a place, a product or something else.
_NOT_NAMES = """
    april autumn summer dawn destiny diamond faith joy crystal amber angel brandy ebony jade melody misty
    raven sandy sierra savannah virginia sydney mercedes madison alexa alexandria cheyenne dakota christian
    jesus chad oscar troy guy chase drew grant hunter gene earl don francisco
    clinton jackson franklin martin parker bailey
"""


@cache
def sentiment_adjectives() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Negative and positive adjectives: those of Pattern (De Smedt and Daelemans) with |polarity| >= 0.3.

    Words that are more often another part of speech, such as "fit" and "sound", are left out.
    """
    senses = defaultdict(list)
    for word in ElementTree.parse(textblob_file("en-sentiment.xml")).getroot():
        if word.attrib["pos"] == "JJ":
            senses[word.attrib["form"]].append(float(word.attrib["polarity"]))
    tags, unwanted, participles = parts_of_speech(), set(_NOT_OPINIONS.split()), set(_PARTICIPLES.split())
    polarity = {
        word: fmean(values)
        for word, values in senses.items()
        if word.isalpha() and word not in unwanted and (tags.get(word) == "JJ" or word in participles)
    }
    return (
        tuple(word for word, value in polarity.items() if value <= -_LEAST_POLARITY),
        tuple(word for word, value in polarity.items() if value >= _LEAST_POLARITY),
    )


@cache
def first_names() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Faker's female and male first names of the United States, in lower case, less those in both lists."""
    from faker.providers.person.en_US import Provider

    female = {name.lower() for name in Provider.first_names_female}
    male = {name.lower() for name in Provider.first_names_male}
    unwanted = (female & male) | set(_NOT_NAMES.split())
    return tuple(sorted(female - unwanted)), tuple(sorted(male - unwanted))


@cache
def likely_surnames() -> frozenset[str]:
    """The first names that, by Faker's frequencies, are surnames in a third of their uses or more."""
    from faker.providers.person.en_US import Provider

    last, first = Provider.last_names, Provider.first_names_female | Provider.first_names_male
    scale = sum(first.values()) / sum(last.values())
    return frozenset(name.lower() for name, share in first.items() if 2 * scale * last.get(name, 0) > share)
