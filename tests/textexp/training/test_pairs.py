"""Estimated counterfactuals, swapped terms, and the default that trains on them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression

import textexp
from cfinv import CfinvError, TableFile
from estimators import Batch, LogitAdjustment
from estimators.sweeps.metrics import Evaluation, Rows
from estimators.sweeps.runs import Run, Trained
from textexp.backends.tokens import tokenize
from textexp.training.defaults import default_grids
from textexp.training.loop.estimated_pairs import CounterfactualEstimator
from textexp.training.methods import TEXT_METHODS
from textexp.training.reading import Columns, read_task
from textexp.training.result import TextSweep
from textexp.training.swaps import TermSwaps

pytestmark = pytest.mark.usefixtures("no_figures")
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=1500)
Z = np.where(RNG.random(1500) < 0.85, Y, 1 - Y)
PLAIN = [
    " ".join([("bad", "good")[y], RNG.choice(["w52", "w53"]), *(f"w{k}" for k in RNG.integers(50, size=5))])
    for y in Y
]


def moved(tokenizer, texts, z=Z, y=Y, max_length=64):
    tokens, vectors = (
        tokenize(tokenizer, texts, 64, 0),
        np.random.default_rng(0).normal(size=(len(tokenizer), 8)),
    )
    estimator = CounterfactualEstimator(tokens, vectors, tokenizer.all_special_ids, y=y, z=z)
    return estimator.move(tokens, z, max_length, np.random.default_rng(1))


@pytest.mark.parametrize(
    "write",
    [
        lambda text, z: f"{('red', 'blue')[z]} {text}",
        lambda text, z: text + " red w52 blue" * z,  # a phrase, with a common word in it
        lambda text, z: ("w1 w2", f"{text} {('red', 'blue w55')[z]}"),
        lambda text, z: text,
    ],
    ids=["word", "phrase", "pair", "no trace"],
)
def test_the_estimate_is_the_true_counterfactual(write, tokenizer):
    found = moved(tokenizer, list(map(write, PLAIN, Z)))
    true = tokenize(tokenizer, list(map(write, PLAIN, 1 - Z)), 64, 0)
    assert np.mean([a == b for a, b in zip(found.tuples(), true.tuples(), strict=True)]) > 0.95
    as_types = (replace(each, ids=each.types).tuples() for each in (found, true))
    assert np.mean([a == b for a, b in zip(*as_types, strict=True)]) > 0.95


def test_without_labels_a_word_that_goes_with_z_through_y_is_trace(tokenizer):
    before, after = tokenize(tokenizer, PLAIN, 64, 0).tuples(), moved(tokenizer, PLAIN, y=None).tuples()
    assert np.mean([a != b for a, b in zip(before, after, strict=True)]) > 0.5


def test_three_levels_unknown_rows_and_the_length_limit(tokenizer):
    z = np.arange(1500) % 4 - 1
    texts = [
        f"{text} {('w59', 'red', 'blue', 'w55 w56 w57')[k + 1]}" for text, k in zip(PLAIN, z, strict=True)
    ]
    endings = [tokenizer.decode(row[8:]) for row in moved(tokenizer, texts, z, max_length=11).tuples()]
    assert set(endings[::4]) == {"w59 [SEP]"}
    assert set(endings[1::4]) == {"blue [SEP]", "w55 w56 [SEP]"}


def test_logit_adjustment_is_least_at_the_law_without_the_association():
    """With no input, P(y | z) is explained by the offsets, and the logits are left at P(y)."""
    y, z, logits = torch.tensor(Y), torch.tensor(Z), torch.zeros(2, 2, requires_grad=True)
    batch = Batch(logits[z].log_softmax(-1), y, z, torch.ones(1500))
    plain = torch.autograd.grad(batch.mean(batch.losses), logits, retain_graph=True)[0]
    adjusted = torch.autograd.grad(LogitAdjustment().objective(0, 2, 2)(batch), logits)[0]
    assert adjusted.abs().max() < 0.01 and plain.abs().min() > 0.15


def test_the_refit_is_a_balanced_regression_on_the_rows_that_training_left_out(toy_model, tokenizer):
    method, model = TEXT_METHODS["dfr"], textexp.TextModel(toy_model(num_labels=2), tokenizer)
    held = np.flatnonzero(method.row_weights(Y, Z, 0) == 0)
    cells = 2 * Y[held] + Z[held]
    assert np.bincount(cells) == pytest.approx(np.bincount(2 * Y + Z) / 5, abs=1)
    tokens = model.tokenize([f"{('red', 'blue')[Z[row]]} {PLAIN[row]}" for row in held])
    rows = textexp.Examples(tokens, Y[held], Z[held], np.ones(len(held)))
    method.after(model, replace(rows, tokens=None, left_out=rows))
    weights = (
        np.bincount(rows.y)[rows.y] * np.bincount(rows.z)[rows.z] / np.bincount(cells)[cells] / len(held)
    )
    features = model.output(tokens, "features")
    expected = LogisticRegression(max_iter=1000).fit(features, rows.y, weights).predict_proba(features)
    np.testing.assert_allclose(model.probabilities(tokens), expected, atol=2e-3)


@pytest.mark.parametrize("structure", ["anti-causal", "causal-confounded"])
@pytest.mark.parametrize("has_pairs", [False, True])
def test_the_default_costs_at_most_seven_plain_runs(task, structure, has_pairs):
    grids = default_grids(replace(task, structure=structure), has_pairs)
    paired = {name for name in grids if TEXT_METHODS[name].needs_pairs or TEXT_METHODS[name].estimates_pairs}
    assert "none" in grids and paired == {"pairing" if has_pairs else "estimated-pairing"}
    assert sum(max(len(grid), 1) * (1 + (name in paired)) for name, grid in grids.items()) <= 7


def test_the_default_keeps_a_word_that_the_label_needs(encoder, tmp_path):
    """The word "red" negates, and it is Z."""
    negated, said = np.random.default_rng(0).random((2, 600)) < [[0.3], [0.5]]
    texts = [
        f"{'red ' * int(n)}{('bad', 'good')[int(s)]} {t[5:]}"
        for n, s, t in zip(negated, said, PLAIN, strict=False)
    ]
    frame = pd.DataFrame({"text": texts, "y": negated ^ said})
    options = {"model": encoder, "learning_rate": 0.02, "epochs": 10, "z_words": ["red"], "out": tmp_path}
    result = textexp.train(frame, text="text", y="y", structure="anti-causal", **options)
    accuracy = result.runs.set_index(["method", "strength"])["accuracy"]
    assert accuracy[result.chosen.method, result.chosen.strength] > 0.97
    assert accuracy["estimated-pairing", 32] < 0.9


def test_swapped_terms_are_trained_on_and_reported_as_the_export_behaves(reviews, encoder, tmp_path):
    options = {"model": encoder, "learning_rate": 0.02, "epochs": 4, "strengths": [15], "out": tmp_path}
    result = textexp.train(
        reviews, text="review", y="y", swap_words=["red", "Blue"], structure="anti-causal", **options
    )
    assert result.chosen.method == "pairing" and "its effect" in str(result), result.validation.T
    assert "Each term on test data, in percent (unpenalised → chosen)" in str(result)
    terms = {(row["method"], row["term"]): row for row in result.to_dict()["terms"]}
    assert terms["pairing", "red"]["flip_rate"] < 0.05 < 0.3 < terms["none", "red"]["flip_rate"]
    test = reviews.iloc[np.load(tmp_path / "labels.npz")["test/rows"]].query("colour == 'red'")
    classify = transformers.pipeline("text-classification", tmp_path / "runs/none-0-seed0/model", top_k=None)
    before, after = (
        np.array([{each["label"]: each["score"] for each in row}["1"] for row in classify(list(texts))])
        for texts in (test.review, test.edited)
    )
    assert terms["none", "red"]["rows"] == len(test)
    assert terms["none", "red"]["flip_rate"] == pytest.approx(np.mean((before > 0.5) != (after > 0.5)))
    assert terms["none", "Blue"]["probability_shift"]["1"] == pytest.approx(np.mean(after - before), abs=1e-4)


def test_swaps_keep_terms_distinct_and_a_text_beside_its_swaps(reviews):
    task, _ = read_task(reviews, Columns("review", "y", swap_words=["red", "blue"]), "anti-causal")
    swaps = TermSwaps(["red", "blue"])
    assert not set(swaps.applied(task).train.edits) & {*task.validation.texts, *task.test.texts}
    rows = textexp.Split([("An Arab, a Jew", "no Sikhs"), ("none", "here")], [0, 1], [0, 1])
    edits = (
        TermSwaps(["arab", "jew", "sikh"])
        .applied(textexp.Task("ab", "anti-causal", rows, rows, rows))
        .test.edits
    )
    assert {first for first, _ in edits} == {"A Jew, a Sikh", "A Sikh, an Arab", "none"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"swap_words": ["red", "RED"]}, "two different terms"),
        ({"swap_words": ["pink", "green"]}, "no text has one"),
        ({"swap_words": ["pink", "green"], "z": "z"}, "no training text has one"),
        ({"swap_words": ["red", "blue"], "counterfactual": "edited"}, "not both"),
    ],
)
def test_swaps_that_cannot_act_are_refused(options, message, reviews, tmp_path):
    with pytest.raises(CfinvError, match=message):
        textexp.train(reviews, text="review", y="y", structure="anti-causal", out=tmp_path, **options)


PAIRED = Columns("review", "y", "z", counterfactual="edited")


@pytest.mark.parametrize("filler", ["NA", "-", "none", "0"])
def test_a_filler_is_not_trained_on_as_a_counterfactual(filler, reviews, tmp_path):
    frame = reviews.assign(edited=reviews.edited.where(reviews.index % 3 > 0, filler), first="w9")
    second = Columns("first", "y", "z", text_pair="review", counterfactual_pair="edited")
    for names in (PAIRED, second):
        with pytest.raises(CfinvError, match=f"gives '{filler}' as the counterfactual"):
            read_task(frame, names, "anti-causal")
    frame.to_csv(tmp_path / "rows.csv")
    task, _ = read_task(TableFile(tmp_path / "rows.csv", missing={"edited": [filler]}), PAIRED, "anti-causal")
    assert task.train.edited.tolist() == (task.train.rows % 3 > 0).tolist()


def test_a_counterfactual_may_delete_most_of_its_text(reviews):
    task, _ = read_task(reviews.assign(edited=reviews.review.str.split().str[0]), PAIRED, "anti-causal")
    assert set(task.train.edits) == {"good", "bad"}


def test_counterfactuals_of_other_rows_are_pointed_out():
    frame = pd.DataFrame({"review": [f"red {text}" for text in PLAIN], "y": Y, "z": Z})
    for shift in (0, 1):
        edited = frame.assign(edited=np.roll([f"blue {text}" for text in PLAIN], shift))
        assert ("out of order" in str(read_task(edited, PAIRED, "anti-causal")[1])) == bool(shift)


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_a_part_without_counterfactuals_is_named(part, reviews):
    parts = np.resize(["train", "validation", "test"], len(reviews))
    frame = reviews.assign(part=parts, edited=reviews.edited.where(parts != part))
    _, notes = read_task(frame, replace(PAIRED, split="part"), "anti-causal")
    assert [note.split()[1] for note in notes if "row has a counterfactual" in note] == [part]


def test_test_rows_that_the_choice_saw_are_counted():
    frame = pd.DataFrame({"review": [f"text {row}" for row in range(1500)], "y": Y, "z": Z})
    frame["part"] = np.repeat(["train", "validation", "test"], 500)
    names = Columns("review", "y", "z", split="part")
    assert len(read_task(frame, names, "anti-causal")[1]) <= 2
    frame.loc[1000:1006, "review"], frame.loc[1499, "z"] = "text 500", 2
    notes = " ".join(read_task(frame, names, "anti-causal")[1])
    assert "which the choice saw: 7." in notes


def test_the_report_gives_undiluted_flips_and_the_model_that_was_passed_over():
    y, edited = np.arange(400) % 2, np.arange(400) < 100
    rows = {name: Rows(name, y, np.arange(400) // 2 % 2) for name in ("validation", "test")}

    def run(method, strength, wrong, flipped):
        before, after = (np.log(np.eye(2) * 0.8 + 0.1)[y ^ (np.arange(400) < k)] for k in (wrong, flipped))
        outputs = dict.fromkeys(rows, before) | dict.fromkeys(
            ["counterfactual", "validation counterfactual"], after
        )
        return Trained(Run(method, strength, 0), outputs, 400, 0.0)

    runs = [run("none", 0.0, 0, 40), run("pairing", 5.0, 80, 84)]
    sweep = TextSweep.collect(runs, Evaluation(**rows, edited=edited), "anti-causal", model=Path("model"))
    said = " ".join(str(sweep).split())
    assert "flips its label on 10.0% of the rows" in said and "the chosen setting flips 40.0%." in said
    assert "pairing at strength 5 is 90% less sensitive" in said
    assert "80.0% against 100.0%. Its model is in runs/pairing-5-seed0/model." in said
