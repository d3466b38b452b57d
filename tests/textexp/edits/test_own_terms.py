import pandas as pd
import pytest

from cfinv.errors import CfinvError
from textexp.edits.perturbations import perturb, perturbed
from textexp.edits.terms import Terms, read_terms


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("Veo a Pedro", "Pedro", "Ana", "Veo a Ana"),
        ("Ayer vi a Pedro en el parque.", "Pedro", "Ana", "Ayer vi a Ana en el parque."),
        ("Vado a Roma domani", "Roma", "Ancona", "Vado a Ancona domani"),
        ("Il a perdu", "perdu", "aimé", "Il a aimé"),
        ("A menina gosta de ler", "menina", "aluna", "A aluna gosta de ler"),
        ("Ich denke an Anna", "Anna", "Peter", "Ich denke an Peter"),
        ("Je crois qu'il dort", "il", "elle", "Je crois qu'elle dort"),
        ("L\u2019Italie et dell'Italie", "Italie", "Espagne", "L\u2019Espagne et dell'Espagne"),
        ("a cat", "cat", "owl", "an owl"),
        ("Xiomara bought a cat", "cat", "owl", "Xiomara bought an owl"),
        ("D'Angelo met O'Angelo and Angelo", "Angelo", "Eli", "D'Angelo met O'Angelo and Eli"),
    ],
)
def test_english_rules_apply_to_english_alone(text, old, new, expected):
    assert perturb([text], {old: new}) == perturb([text], Terms([old, new])) == [expected]


def test_the_language_can_be_stated():
    assert perturb(["a cat"], Terms(["cat", "owl"], english=False)) == ["a owl"]


def test_a_word_that_cannot_follow_an_elision_is_left_alone_and_counted():
    for how in ({"homme": "garçon"}, Terms(["homme", "garçon"])):
        result = perturbed(["Voici l'homme", "Un homme"], how)
        assert result.texts == ["Voici l'homme", "Un garçon"]
        assert result.left_alone == [("homme",), ()] and result.doubtful == 1


def test_terms_change_form_for_form_within_their_class_and_alike_in_a_pair():
    terms = Terms({"fe": [("judío", "judíos"), ("musulmán", "musulmanes")], "city": ["東京", "大阪"]})
    pair = ("Judíos y un judío", "私は東京の judío")
    assert perturb([pair], terms) == [("Musulmanes y un musulmán", "私は大阪の musulmán")]


def test_terms_stay_distinct_and_every_other_term_is_drawn():
    terms = Terms(["red", "green", "blue"])
    drawn = {perturb(["red green blue"], terms, seed)[0] for seed in range(30)}
    assert drawn == {"green blue red", "blue red green"}
    assert {perturb(["red"], terms, seed)[0] for seed in range(30)} == {"green", "blue"}


def test_a_spelling_of_two_forms_takes_only_a_term_that_spells_them_alike():
    teacher, doctor, baker = ("Lehrer", "Lehrer"), ("Arzt", "Ärzte"), ("Bäcker", "Bäcker")
    assert perturbed(["Lehrer"], Terms([teacher, doctor])).left_alone == [("Lehrer",)]
    assert {perturb(["Lehrer"], Terms([teacher, doctor, baker]), seed)[0] for seed in range(9)} == {"Bäcker"}


def test_a_term_that_stays_is_no_other_terms_replacement():
    result = perturbed(["cats and a dog"], Terms([("cat", "cats"), ("dog", "")]))
    assert result.texts == ["cats and a dog"] and result.doubtful == 2


def test_terms_are_read_from_a_table(tmp_path):
    file = tmp_path / "terms.csv"
    file.write_text("Class;Term;Plural\npet;Hund;Hunde\nPet;Vogel;Vögel\ncity;Köln;\ncity;Bonn;\n", "utf-8")
    assert perturb(["Hunde in Köln"], read_terms(file)) == ["Vögel in Bonn"]
    with pytest.raises(CfinvError, match="term_note"):
        read_terms(pd.DataFrame({"term": ["a", "b"], "note": ["c", "d"]}))


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("cat,dog", "list of terms"),
        (["cat"], "two terms"),
        (["cat", None], "no word"),
        ({}, "empty"),
        ([["cat", "dog"], ["red", "blue"]], "may be a class"),
        ([("cat", "cats"), "dog"], "number of forms"),
        ({"a": ["cat", "dog"], "b": ["Cat", "owl"]}, "listed twice"),
    ],
)
def test_unclear_terms_are_refused(classes, message):
    with pytest.raises(CfinvError, match=message):
        Terms(classes)
