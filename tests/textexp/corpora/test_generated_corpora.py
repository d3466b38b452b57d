from fractions import Fraction

import pytest

import scm
from benchmarks.verdict_oracle import VERDICT_FEATURES, read_verdict
from cfinv.errors import CfinvError
from textexp.corpora.generated import inference, reviews, verdicts
from textexp.corpora.nli import has_negation
from textexp.edits.lexicons import sentiment_adjectives


def test_a_review_and_its_counterfactual_differ_in_sentiment_adjectives_alone():
    negative, positive = map(set, sentiment_adjectives())
    units = reviews().sample(500, flip="sentiment")
    agreeing = changed = 0
    for text, other, rating in units[["text", "counterfactual", "rating"]].itertuples(index=False):
        for word, swapped in zip(text.replace(".", "").split(), other.replace(".", "").split(), strict=True):
            if word != swapped:
                assert {word, swapped} & negative and {word, swapped} & positive
                changed += 1
                agreeing += (word in positive) == (rating >= 4)
    assert changed / (2 * len(units)) == pytest.approx(0.7, abs=0.05)
    assert agreeing / changed == pytest.approx(6 / 7, abs=0.05)
    with pytest.raises(CfinvError, match="0/1"):
        reviews().sample(5, flip="votes")


def test_negation_shows_in_the_hypothesis_and_goes_with_contradiction():
    corpus = inference()
    units = corpus.sample(500)
    assert (has_negation(units["hypothesis"]) == units["negation"]).all()
    assert corpus.model.probability("label == 0", given="negation == 1") == Fraction(5, 8)


def test_the_verdicts_hold_each_kind_of_feature():
    corpus = verdicts()
    units = corpus.sample(500)
    assert (read_verdict(units["text"]) == units["label"]).all()
    found = {
        word: scm.causation(corpus.model, variable, "label") for word, variable in VERDICT_FEATURES.items()
    }
    assert {word: (result.pn, result.ps) for word, result in found.items()} == {
        "perfect": (Fraction(10, 11), 1),
        "lovely": (Fraction(9, 95), 1),
        "not": (1, Fraction(1, 11)),
        "honestly": (0, 0),
    }
