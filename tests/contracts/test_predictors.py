"""One model gives the same answers in every command, whatever form it and the data's levels take."""

import threading

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cfinv
import estimators
import textexp
from tests.chat_server import completion, serving
from tests.contracts.codings import BINARY_CODINGS, renamed, row_orders

WORDS = ["he", "she", "good", "bad", "film", "play", "not", "very"]
LABELS = np.array(["negative", "positive"])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=(2, 200))
    fill = rng.choice(WORDS[4:], size=(200, 3))
    texts = [
        f"{WORDS[level]} {WORDS[3 - label]} {' '.join(more)}"
        for label, level, more in zip(y, z, fill, strict=True)
    ]
    return pd.DataFrame({"text": texts, "y": y, "z": z})


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    """A tiny transformer that has learnt the label, and to lean on "she"."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={word: code for code, word in enumerate(tokens)})
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(tokens), id2label=dict(enumerate(LABELS.tolist())), **sizes
    )
    model = transformers.BertForSequenceClassification(config).eval()
    inputs = tokenizer(table.text.tolist(), return_tensors="pt")
    labels = torch.tensor((table.y | (table.z & table.text.str.contains("not"))).to_numpy(int))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        model(**inputs, labels=labels).loss.backward()
        optimiser.step()
    path = tmp_path_factory.mktemp("model")
    for part in (model, tokenizer):
        part.save_pretrained(path)
    return path


def findings(model, table):
    audited = estimators.audit(
        table, textexp.text_predictor(model, "text"), "z", "y", structure="anti-causal", permutations=99
    )
    stressed = textexp.stress(model, table.text, "gender")
    contrasted = textexp.contrast(model, table.text, table.y)
    [feature] = textexp.features(model, table.text, "she", removal=["he"], draws=1, contexts=40).features
    return {
        "audit": (audited.verdict, [group.accuracy for group in audited.groups], audited.gap.value),
        "stress": (stressed.verdict, stressed.flip_rate),
        "contrast": (contrasted.verdict, contrasted.pair_accuracy),
        "features": (feature.pn, feature.ps, feature.relies),
    }


class Holder:
    def __init__(self, function):
        self.function, self.model, self.tokenizer = function, torch.nn.Linear(1, 1), None

    def __call__(self, texts):
        return self.function(texts)


FORMS = {
    "rows": lambda p: p,
    "lists": lambda p: p.tolist(),
    "tensor": lambda p: torch.tensor(p, dtype=torch.float16),
    "one probability": lambda p: p[:, 1],
    "a column": lambda p: p[:, 1:],
    "a series": lambda p: pd.Series(p[:, 1], index=p[:, 0]),
    "a frame": lambda p: pd.DataFrame(p, columns=LABELS)[LABELS[::-1]],
    "mappings": lambda p: [{"positive": b, "negative": a} for a, b in p],
    "names": lambda p: LABELS[p.argmax(1)],
    "top labels": lambda p: [{"label": LABELS[row.argmax()], "score": row.max()} for row in p],
    "integers": lambda p: p.argmax(1),
    "booleans": lambda p: p[:, 1] > 0.5,
    "signs": lambda p: 2 * p.argmax(1) - 1,
}
KINDS = {
    **{name: lambda f, _, form=form: lambda texts: form(f(texts)) for name, form in FORMS.items()},
    "a callable object": lambda f, _: Holder(f),
    "a Predictor": lambda f, _: cfinv.Predictor(f, labels=LABELS),
    "reversed outputs": lambda f, _: textexp.Classifier(lambda texts: f(texts)[:, ::-1], labels=[1, 0]),
    "one label": lambda f, _: textexp.Classifier(
        lambda texts: f(texts)[:, ::-1], labels=["up", "down"], label="up"
    ),
    "a loaded model": lambda _, folder: textexp.load_classifier(folder),
    "a pipeline": lambda _, folder: transformers.pipeline("text-classification", str(folder), batch_size=64),
}


@pytest.fixture(scope="module")
def expected(folder, table):
    """By folder name, and checked against the stock forward pass."""
    found = findings(folder, table)
    pipeline = transformers.pipeline("text-classification", str(folder))
    before, after = (
        np.array([row["label"] for row in pipeline(list(texts), batch_size=64)])
        for texts in (table.text, [("he" if "she" in t else "she") + t[t.index(" ") :] for t in table.text])
    )
    right = (before == LABELS[table.y]).astype(float)
    assert found["audit"][:2] == ("failed", pd.Series(right).groupby([table.y, table.z]).mean().tolist())
    assert 0.1 < found["stress"][1].value == (before != after).mean()
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_predictor_gives_the_same_answers(kind, folder, table, expected):
    assert findings(KINDS[kind](textexp.load_classifier(folder).probabilities, folder), table) == expected


def test_an_endpoint_gives_the_same_answers(folder, table, expected):
    served, lock = textexp.load_classifier(folder), threading.Lock()

    def respond(prompt, _):
        with lock:
            [p] = served.probabilities([prompt.removeprefix("Review: ")])
        return completion(f"{LABELS[p.argmax()].title()}.", dict(zip(LABELS, p, strict=True)))

    with serving(respond) as server:
        endpoint = textexp.Endpoint(server.url, cache=folder / "cache")
        model = textexp.Classifier("judge", prompt="Review: {text}", labels=LABELS, endpoint=endpoint)
        assert findings(model, table) == expected


def test_a_scikit_learn_pipeline_a_mapping_and_columns_answer_as_a_function_does(table):
    leaning = table.y | (table.z & table.text.str.contains("not"))
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(
        table.text, LABELS[leaning.astype(int)]
    )
    seen = {}

    def function(texts):
        seen.update(zip(texts, model.predict_proba(texts), strict=True))
        return model.predict_proba(texts)

    expected = findings(function, table)
    assert findings(model, table) == expected == findings(seen, table) and expected["stress"][0] == "failed"
    stored = table.assign(p=model.predict_proba(table.text)[:, 1], label=model.predict(table.text))
    for column in ("p", "label"):
        result = estimators.audit(stored, column, "z", "y", structure="anti-causal", permutations=99)
        assert (result.verdict, [group.accuracy for group in result.groups], result.gap.value) == expected[
            "audit"
        ]


def leaning(texts):
    return [
        0.2 + 0.6 * ("good" in text) + 0.35 * ("she" in text and "not" in text and "bad" in text)
        for text in texts
    ]


def on_levels(table, y, z):
    """Every function that takes Y or Z beside a predictor."""
    scores = np.array(leaning(table.text))
    frame = pd.DataFrame({"p": scores, "y": y, "z": z})
    audited = estimators.audit(frame, "p", "z", "y", structure="anti-causal", permutations=99)
    tested = estimators.signature_test(scores, z, y, permutations=99)
    contrasted = textexp.contrast(leaning, table.text.tolist(), y, groups=z)
    edited = {"counterfactuals": table.text.str.replace("she", "he").tolist(), "counterfactual_y": y}
    [feature] = textexp.features(leaning, table.text.tolist(), "she", y=y, **edited, label=1).features
    return (
        (audited.verdict, audited.pvalue, audited.worst_group.accuracy, audited.gap.value),
        (tested.pvalue, round(tested.mmd2, 9)),
        contrasted.pair_accuracy,
        (feature.pn.value, feature.model.pn.value, feature.leans),
    )


@pytest.mark.parametrize("coding", BINARY_CODINGS)
def test_every_coding_of_y_and_z_gives_the_same_result(coding, table):
    y, z = (BINARY_CODINGS[coding](table[name].to_numpy()) for name in "yz")
    if isinstance(np.asarray(y, object)[0], str) and coding not in ("digits", "yes and no"):
        y = pd.Series(y).astype(object).replace({"amber": "negative", "blue": "positive"})
    assert on_levels(table, y, z) == on_levels(table, table.y, table.z)


@settings(max_examples=15)
@given(st.data())
def test_renaming_levels_or_reordering_rows_changes_no_verdict(table, data):
    order = data.draw(row_orders(len(table)))
    z = data.draw(renamed(table.z.to_numpy()))
    moved = table.iloc[order]
    assert on_levels(moved, moved.y.to_numpy(), z[order]) == on_levels(table, table.y, table.z)
    assert textexp.stress(leaning, moved.text).flip_rate == textexp.stress(leaning, table.text).flip_rate


@settings(max_examples=15)
@given(st.data())
def test_the_signature_test_does_not_see_the_names_of_labels_or_levels(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    y, z = rng.integers(3, size=(2, 150))
    scores = rng.integers(3, size=150) + (z == 0) * rng.integers(2, size=150)
    order, new_y, new_z = data.draw(row_orders(150)), data.draw(renamed(y)), data.draw(renamed(z))
    moved = estimators.signature_test(scores[order], new_z[order], new_y[order], permutations=99)
    assert moved.pvalue == estimators.signature_test(scores, z, y, permutations=99).pvalue


def test_minus_one_is_a_level_of_z_unless_it_is_said_to_be_unknown():
    rng = np.random.default_rng(0)
    z = rng.integers(-1, 2, size=300)
    table = pd.DataFrame({"z": z, "p": rng.random(300) / 2 + (z == -1) / 4})
    audited = estimators.audit(table, "p", "z", structure="causal-confounded")
    assert estimators.signature_test(table.p, z).pvalue == audited.pvalue < 0.01
    assert estimators.signature_test(table.p, z, partial_z=True).pvalue > 0.05
