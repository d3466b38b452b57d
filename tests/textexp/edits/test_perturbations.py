import pytest

from cfinv.errors import CfinvError
from textexp.edits.lexicons import first_names, sentiment_adjectives
from textexp.edits.perturbations import PERTURBATIONS, mark, perturb
from textexp.words import WORD, phrase_pattern


def edit(text, how, seed=0):
    return perturb([text], how, seed)[0]


def test_markers_go_on_whole_words_and_swap_exactly():
    text = "The band and THE other, then (the) sand"
    assert mark(text, 1) == "Thexxxxx band andxxxxx THEXXXXX other, then (thexxxxx) sand"
    assert edit(mark(text, 1), "markers") == mark(text, 0) == mark(mark(text, 1), 0)
    assert edit(mark(text, 0), "markers") == edit(text, "markers") == mark(text, 1)


def test_adjectives_take_the_opposite_polarity_and_keep_case_and_articles():
    negative, positive = sentiment_adjectives()
    assert {"awful", "bad"} <= set(negative) and {"good", "great"} <= set(positive)
    for seed in range(30):
        first, second, _, article, third, *rest = edit(
            "Great AWFUL is an excellent goodness fit", "adjectives", seed
        ).split()
        assert first.istitle() and first.lower() in negative
        assert second.isupper() and second.lower() in positive
        assert third in negative and rest == ["goodness", "fit"]
        assert article == ("an" if third[0] in "aeiou" and third not in ("useless", "unilateral") else "a")


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_an_edit_depends_on_the_seed_and_its_own_text_alone(name):
    texts = ["Mary and the Muslim man were great.", "John is a bad Mexican cook and he knows it."]
    together = perturb(texts, name, seed=3)
    assert together == perturb(texts[::-1], name, seed=3)[::-1]
    assert all(new != old for new, old in zip(together, texts, strict=True))
    assert (together != perturb(texts, name, seed=4)) == (name not in ("markers", "punctuation"))


def test_names_keep_gender_and_change_alike_in_both_texts_of_a_pair():
    female, male = first_names()
    premise, hypothesis = edit(("Mary told John's mark to Emily", "Mary said she left"), "names")
    mary, _, john, mark_, _, emily = premise.split()
    assert mary.lower() in female and emily.lower() in female and john.removesuffix("'s").lower() in male
    assert len({mary, emily, "Mary", "Emily"}) == 4 and mark_ == "mark"
    assert hypothesis == f"{mary} said she left"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She gave her book to her.", "He gave his book to him."),
        (
            "He's sure the coat is his, and HIS wife saw him.",
            "She's sure the coat is hers, and HER husband saw her.",
        ),
        ("I told her that the shed is hers", "I told him that the shed is his"),
        ("Let her go with her help", "Let him go with his help"),
        ("An uncle, a woman, a manual", "An aunt, a man, a manual"),
    ],
)
def test_gender_swaps_pronouns_by_their_role(text, expected):
    assert edit(text, "gender") == expected


def test_gender_changes_the_name_with_the_pronoun():
    name, *rest = edit("Emily lost her keys", "gender").split()
    assert name.lower() in first_names()[1] and rest == ["lost", "his", "keys"]


def test_identity_terms_change_consistently_and_colours_stay():
    for seed in range(20):
        one, many, *rest = edit("Muslim Muslims wear a black dress", "identity", seed).split()
        assert one != "Muslim" and many[:3].title() == one[:3] and many.endswith("s")
        assert rest == ["wear", "a", "black", "dress"]
    assert "black" not in edit("a black woman", "identity")


def test_punctuation_toggles_the_end_of_the_last_text():
    assert perturb(["Fine.", "Fine", "Fine!!", ("A.", "B.")], "punctuation") == [
        "Fine!!",
        "Fine!!",
        "Fine.",
        ("A.", "B!!"),
    ]


def test_a_swap_list_is_simultaneous_and_literal():
    swaps = {"cat": "dog", "dog": "cat", "new york": "Oslo", "c++": r"\1", "won": "lost", "cafe": "bar"}
    text = "Cat, DOG, catalog, New  York, c++, won't, won, cafe\u0301"
    assert edit(text, swaps) == "Dog, CAT, catalog, Oslo, \\1, won't, lost, cafe\u0301"
    assert edit("\u6211\u7231\u732b\u554a", {"\u732b": "\u72d7"}) == "\u6211\u7231\u72d7\u554a"


def test_words_are_split_at_clitics_but_not_inside_contractions():
    assert WORD.findall("John's dog won't see O'Brien") == ["John", "dog", "won't", "see", "O'Brien"]
    assert phrase_pattern(["n't"]).search("it isn\u2019t")


@pytest.mark.parametrize(
    ("how", "message"),
    [("adjective", "adjectives"), ({}, "empty"), ({"a": "b", "A": "c"}, "two replacements")],
)
def test_a_bad_perturbation_is_named(how, message):
    with pytest.raises(CfinvError, match=message):
        edit("text", how)
