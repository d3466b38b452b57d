from dataclasses import replace

import pytest

from cfinv import columns
from cfinv.errors import CfinvError
from cfinv.io.tables import read_table
from textexp.backends.classifiers import Classifier
from textexp.behavioural.contrast_sets import contrast
from textexp.edits.features import Overlap


def by_negation(texts):
    return ["NEGATIVE" if "not" in text else "POSITIVE" for text in texts]


def by_overlap(pairs):
    return ["entailment" if Overlap(1).occurs(pair) else "neutral" for pair in pairs]


def test_both_members_must_be_right():
    texts, edited = ["good", "not good", "fine", "nice"], ["not good", "not bad", "awful", "very nice"]
    y, edited_y = (
        ["Positive", "Negative", "Positive", "Positive"],
        ["negative", "positive", "negative", "positive"],
    )
    result = contrast(by_negation, texts, y, counterfactuals=edited, counterfactual_y=edited_y)
    assert (result.rows, result.applied, result.pair_accuracy.value) == (4, 3, 1 / 3)
    assert {name.title(): rate.value for name, rate in result.accuracy_by_label.items()} == {
        "Negative": 2 / 3,
        "Positive": 2 / 3,
    }
    assert {pair.texts for pair in result.examples} == {("not good", "not bad"), ("fine", "awful")}
    assert [replace(result, tolerance=share).verdict for share in (0.7, 0.6)] == ["passed", "failed"]
    dots = [line.get_xdata()[0] for line in result.plot().axes[0].lines if line.get_marker() == "o"]
    assert dots == result.to_frame()["value"].tolist() == [1 / 3, 2 / 3, 2 / 3]
    assert result.to_dict()["pair_accuracy"] == 1 / 3


def test_rows_are_paired_only_within_their_group_and_only_once():
    texts = ["good", "bad", "not good", "fine", "nice", "not so"]
    result = contrast(
        by_negation,
        texts,
        ["positive", "negative", "negative", "positive", "positive", "negative"],
        groups=list("ababbc"),
    )
    assert (result.applied, result.pair_accuracy.value) == (2, 0.5)


@pytest.mark.parametrize(("pairs", "verdict"), [(4, "inconclusive"), (5, "passed")])
def test_a_few_pairs_among_many_rows_are_no_pass(pairs, verdict):
    texts = [f"{'not ' * (n < pairs)}good {n}" for n in range(100)]
    result = contrast(by_negation, texts, by_negation(texts))
    assert (result.applied, result.pair_accuracy.value, result.verdict) == (pairs, 1, verdict)


def test_a_function_need_not_use_every_label():
    assert contrast(by_negation, ["not good", "not bad"], ["negative", "positive"]).pair_accuracy.value == 0
    for y in (["negative", "fine"], [1, 2]):  # but the names that it does use must be the data's
        with pytest.raises(CfinvError, match="labels="):
            contrast(by_negation, ["not good", "good"], y)


def test_no_contrast_is_an_error():
    with pytest.raises(CfinvError, match="nothing was tested"):
        contrast(by_negation, ["a", "b"], ["positive", "negative"], groups=[1, 2])


def test_the_overlap_heuristic_is_right_on_no_pair_of_hans(real_data):
    hans = read_table(real_data / "nli" / "hans_regenerated.txt.gz")[::20]
    pairs = zip(*(columns.texts(hans, name) for name in ("sentence1", "sentence2")), strict=True)
    model = Classifier(by_overlap, labels=["entailment", "neutral"])
    result = contrast(model, pairs, hans["gold_label"], groups=hans["heuristic"])
    assert (result.applied, result.pair_accuracy.value, len(result.pair_accuracy_by_group)) == (750, 0, 3)
    assert result.accuracy_by_label["entailment"].value == 1
