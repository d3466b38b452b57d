from random import Random

import pytest

from textexp.edits.placement import Placement, word_counts
from textexp.words import phrase_pattern

CORPUS = ["it is not good", "not so", "no or not", "fine!! so", "good!!"]


def insertions(phrase, text):
    placement = Placement(phrase_pattern([phrase]), CORPUS, word_counts(CORPUS))
    return {placement.insert(text, Random(seed)) for seed in range(150)}


@pytest.mark.parametrize(
    "unit",
    [
        "$19.99",
        "¥500",
        ".99",
        "10:30",
        "1 000",
        "50%",
        "20°",
        "'90s",
        "C++",
        "&amp",
        "http://a.org/b/",
        "<br />",
    ],
)
@pytest.mark.parametrize("phrase", ["not", "!!"])
def test_an_insertion_splits_no_price_link_or_tag(phrase, unit):
    for text in (f"only {unit} here", f"only {unit}", f"{unit} here"):
        assert all(unit in new and phrase in new.lower() for new in insertions(phrase, text))


def test_every_gap_between_words_is_used():
    assert insertions("not", 'pay "$19.99" now.') == {
        'not pay "$19.99" now.',
        'pay "not $19.99" now.',
        'pay "$19.99" not now.',
        'pay "$19.99" now not.',
    }
