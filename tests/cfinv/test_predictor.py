"""A predictor's answers, and their alignment with the data's labels."""

import numpy as np
import pytest

from cfinv import CfinvError, Predictor
from cfinv.alignment import align, best_fit
from cfinv.levels import read_levels

NLI = ["contradiction", "entailment", "neutral"]


def accuracy(outputs, y, **options):
    """Of a model that answers ``outputs[i]`` to the label ``y[i]``, on twenty rows of each."""
    rows = list(range(len(y))) * 20
    answers = Predictor(lambda batch: [outputs[row] for row in batch], **options).answer(rows)
    truth = read_levels([y[row] for row in rows], "y")
    return align(answers, y=truth).accepts[truth.codes, answers.decisions].mean()


def one_hot(*positions):
    return np.eye(max(positions) + 1)[list(positions)].tolist()


@pytest.mark.parametrize(
    ("outputs", "y", "options"),
    [
        (one_hot(0, 1), [1, 0], {"labels": ["positive", "negative"]}),
        (one_hot(0, 1), [True, False], {"labels": ["POS", "NEG"]}),
        (one_hot(0, 1), [1, 0], {"labels": ["toxic", "clean"], "label": "toxic"}),
        (one_hot(0, 1), [1, -1], {"labels": ["toxic", "clean"], "label": "toxic"}),
        (one_hot(0, 1), ["no", "yes"], {"labels": ["clean", "toxic"]}),
        (one_hot(0, 1), [1, 2], {}),
        (one_hot(0, 1, 2), [1, 2, 3], {}),
        (one_hot(0, 1, 2), [0, 1, 2], {"labels": NLI}),
        (one_hot(0, 1, 2), [0, 0, 1], {"label": 2}),
        (one_hot(0, 1, 2), NLI, {"labels": NLI, "label": "Entailment"}),
        (one_hot(0, 1, 2), ["non-entailment", "entailment", "non-entailment"], {"labels": NLI}),
        (one_hot(1, 0, 1), NLI, {"labels": ["entailment", "not_entailment"]}),
        (one_hot(1, 2, 0), [0, 1, 2], {"labels": [2, 0, 1]}),
        ([1, 2, 0], [0, 1, 2], {"labels": [2, 0, 1]}),
        ([4, 5], [4, 5], {"labels": [1, 2, 3, 4, 5]}),
        ([4.0, 5.0], [4, 5], {"labels": [1, 2, 3, 4, 5]}),
        ([True, False], ["yes", "no"], {"labels": ["yes", "no"]}),
        ([0, 1], [-1, 1], {}),
        ([0.1, 0.9], ["negative", "positive"], {}),
        (["Cat", "dog"], ["cat", "DOG"], {}),
        (["toxic", "clean"], [1, 0], {"label": "toxic"}),
        ([{"b": 0.1, "a": 0.9}, {"a": 0.1, "b": 0.9}], ["a", "b"], {"labels": ["b", "a"]}),
        ([{"label": "a", "score": 0.9}, {"label": "b", "score": 0.6}], ["a", "b"], {}),
    ],
)
def test_a_perfect_model_is_perfect_in_any_coding(outputs, y, options):
    assert accuracy(outputs, y, **options) == 1


@pytest.mark.parametrize(
    ("outputs", "y", "options"),
    [
        (one_hot(0, 1), [1, 0], {}),
        (one_hot(0, 1), [1, 0], {"labels": ["toxic", "clean"]}),
        (one_hot(0, 1), [1, 0], {"labels": ["LABEL_0", "LABEL_1"]}),
        (one_hot(0, 1), ["hate", "normal"], {}),
        (one_hot(0, 2, 1), [0, 1, 2], {}),
        (one_hot(0, 2, 1), [0, 1, 2], {"labels": NLI}),
        (one_hot(2, 2, 2), [0, 1, 2], {"labels": NLI}),
        ([0, 2, 1], [0, 1, 2], {}),
        ([0.9, 0.1], [1, 2], {}),
        (["toxic", "clean"], [1, 0], {}),
        (["cat", "hound"], ["cat", "dog"], {}),
        ([0, 4], [1, 5], {"labels": [1, 2, 3, 4, 5]}),
    ],
)
def test_a_doubtful_matching_is_refused(outputs, y, options):
    with pytest.raises(CfinvError, match="labels="):
        accuracy(outputs, y, **options)


@pytest.mark.parametrize(
    ("outputs", "y", "labels"),
    [
        (one_hot(0, 1), [1, 0], [0, 1]),
        ([1, 2, 0], [0, 1, 2], [0, 1, 2]),
        (one_hot(0, 1), ["b", "a"], ["a", "b"]),
    ],
)
def test_an_explicit_order_is_obeyed_so_that_a_bad_model_can_be_judged(outputs, y, labels):
    assert accuracy(outputs, y, labels=labels) == 0


def test_a_head_to_train_further_takes_its_names_or_else_the_best_fit():
    y = read_levels(["a", "b", "c"], "y")
    for labels, order in ((["C", "B", "A"], [2, 1, 0]), (NLI, [1, 2, 0])):
        answers = Predictor(lambda _: one_hot(1, 2, 0), labels=labels).answer([0, 1, 2])
        assert best_fit(answers, y=y) == order
