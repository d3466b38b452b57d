"""cfinv audit, as users call it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest

from cfinv.errors import CfinvError
from cfinv.levels import read_levels
from estimators.auditing.auditor import audit
from estimators.auditing.gaps import Comparisons
from estimators.independence.sampling import read_sampling
from estimators.kernel.penalties import penalty

EXAMPLE = Path(__file__).parents[3] / "examples" / "predictions.csv"
ROLES = ("--z", "genre", "--y", "liked")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    z = np.where(rng.random(300) < 0.75, y, 1 - y)
    logit = 2 * y - 1 + 2 * z - 1 + rng.normal(size=300)
    return pd.DataFrame({"y": y, "z": z, "logit": logit, "p": expit(logit), "label": (logit >= 0) * 1})


def run(table, prediction="p", z="z", y="y", structure="anti-causal", **options):
    return audit(table, prediction, z, y, structure=structure, **{"permutations": 99} | options)


def accuracies(result):
    return [group.accuracy for group in result.groups]


@pytest.mark.parametrize(
    ("prediction", "structure", "signature", "status"),
    [
        ("baseline", "anti-causal", "conditional", 1),
        ("invariant", "anti-causal", "conditional", 0),
        ("invariant", "causal-selected", "conditional", 0),
        ("invariant", "causal-confounded", "marginal", 1),
    ],
)
def test_the_structure_picks_the_signature_and_check_enforces_it(
    cli, prediction, structure, signature, status
):
    command = ("audit", EXAMPLE, "--prediction", prediction, *ROLES, "--structure", structure)
    checked = cli(*command, "--check", "--json")
    assert (checked.status, checked.json["signature"], checked.json["rows"]) == (status, signature, 600)
    assert (checked.json["pvalue"] <= 0.05) == status and len(checked.json["groups"]) == 4
    printed = cli(*command)
    text = " ".join(printed.out.split())
    assert (
        printed.status == 0 and text.startswith("Failed" if status else "Passed") and "not sufficient" in text
    )
    assert ("no causal path from Z to Y" in text) == (structure == "causal-selected")


def test_the_tolerance_is_on_the_effect_size(table):
    effect = run(table).mmd2
    assert run(table, tolerance=1.01 * effect).passed and not run(table, tolerance=0.99 * effect).passed


def test_figures_match_a_direct_count(table):
    result = run(table)
    assert result.mmd2 == pytest.approx(penalty(table.p, table.z, table.y, result.bandwidth, unbiased=True))
    for group, (_, rows) in zip(result.groups, table.groupby(["y", "z"]), strict=True):
        exact = binomtest(int((rows.label == rows.y).sum()), len(rows))
        assert (group.accuracy, group.lower, group.upper) == pytest.approx(
            (exact.statistic, *exact.proportion_ci())
        )
    assert result.worst_group.accuracy == result.to_frame().accuracy.min()
    odds = table.groupby(["y", "z"]).label.mean().unstack().diff(axis=1)[1].abs()
    assert (result.gap.name, result.gap.value, result.gap.y) == (
        "equalised odds",
        pytest.approx(odds.max()),
        str(odds.idxmax()),
    )
    parity = run(table, y=None, structure="causal-confounded").gap
    assert (parity.name, parity.highest) == ("demographic parity", "1")
    assert parity.value == pytest.approx(np.ptp(table.groupby("z").label.mean()))


@pytest.mark.parametrize("rates", [(0.3, 0.3, 0.3, 0.3), (0.1, 0.3, 0.35, 0.5)])
def test_the_gap_interval_covers_although_the_largest_was_picked(rates):
    rng, z = np.random.default_rng(0), np.repeat(range(4), [15, 40, 80, 200])
    gaps = [
        Comparisons(
            read_levels(rng.random(len(z)) < np.array(rates)[z], "p"),
            read_levels(z, "z"),
            None,
            read_sampling(len(z)),
        ).gap
        for _ in range(200)
    ]
    assert np.mean([gap.lower <= np.ptp(rates) <= gap.upper for gap in gaps]) >= 0.95
    assert (np.median([gap.lower for gap in gaps]) > 0) == (np.ptp(rates) > 0)


def test_every_form_of_prediction_gives_the_same_decisions(table):
    expected, names = accuracies(run(table)), np.array(["cat", "dog"])
    table = table.assign(
        animal=names[table.y], guess=np.char.upper(names)[table.label], p_dog=table.p, p_cat=1 - table.p,
        lists=[[1 - p, p] for p in table.p], percent=100 * table.p, signed=2 * table.y - 1,
    )  # fmt: skip
    for result in [
        run(table, "logit"),
        run(table, "label"),
        run(table, "lists"),
        run(table, "percent", threshold=50),
        run(table, y="signed"),
        run(table, "guess", y="animal"),
        run(table, ["p_dog", "p_cat"], y="animal"),
        run(table, "p_cat", y="animal", positive="cat"),
        run(table, lambda frame: frame[["p_cat", "p_dog"]].to_numpy()),
    ]:
        assert accuracies(result) == expected and not result.passed


def test_a_decision_that_is_not_evident_is_not_guessed(table):
    for result, option in [
        (run(table.assign(p=100 * table.p)), "threshold="),
        (run(table.assign(y=np.array(["ham", "spam"])[table.y])), "positive="),
    ]:
        assert np.isnan(accuracies(result)).all() and result.worst_group is None and not result.passed
        assert option in result.reading and result.to_dict()["groups"][0]["accuracy"] is None
        assert len(result.plot().axes) == 2


@pytest.mark.parametrize("structure", ["anti-causal", "causal-confounded"])
def test_many_labels_and_crossed_attributes(structure):
    rng = np.random.default_rng(0)
    y, a, b = rng.integers(7, size=700), *rng.integers(2, size=(2, 700))
    scores = softmax(rng.normal(size=(700, 7)) + 2 * np.eye(7)[y] * (a ^ b)[:, None], axis=1)
    table = pd.DataFrame(scores).add_prefix("p").assign(y=y, a=a, b=b, label=scores.argmax(1))
    by_score, by_label = (
        run(table, columns, ["a", "b"], structure=structure)
        for columns in ([f"p{k}" for k in range(7)][::-1], "label")
    )
    assert by_score.groups == by_label.groups and len(by_score.groups) == 28 and not by_score.passed
    assert by_score.worst_group.z in ("0 / 0", "1 / 1") and "24 of 28" in str(by_score)
    for result in (by_score, by_label):
        dots = [
            line.get_xdata()[0] for line in result.plot().axes[-1].lines if line.get_marker() in ("o", "D")
        ]
        ranked = sorted(result.groups, key=lambda group: (group.rows < 20, group.accuracy))
        assert sorted(dots) == sorted(group.accuracy for group in ranked[:24])


def test_what_is_left_out_is_counted(table, tmp_path):
    messy = table.astype(object)
    messy.loc[0:1, "p"], messy.loc[1:4, "z"], messy.loc[5:8, "y"], messy.loc[9, "z"] = "", "NA", None, 7
    messy.to_csv(tmp_path / "messy.csv", index=False)
    result = run(tmp_path / "messy.csv")
    assert result.left_out == {
        "missing_prediction": 2,
        "missing_z": 3,
        "missing_y": 4,
        "too_few_to_compare": 1,
    }
    assert (result.rows, result.mmd2) == (290, pytest.approx(run(table[10:]).mmd2))
    assert result.detectable_gap == 1 and "3 with no Z" in " ".join(str(result).split())
    assert "4 rows with no Y" in str(run(tmp_path / "messy.csv", structure="causal-confounded"))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"z": "a"}, {}, "only the level 'a' in 300 rows"),
        ({"p": np.nan}, {}, "300 missing prediction"),
        ({"z": lambda t: t.y}, {}, "nothing to compare"),
        ({"z": range(300)}, {}, "continuous='z'"),
        ({"y": range(300)}, {}, "continuous='y'"),
        ({"p": lambda t: t.p.astype(str).where(t.index != 7, "failed")}, {}, "'failed'"),
        ({"p": "cat"}, {}, "cannot match"),
        (
            {"y": lambda t: np.array(["a", "b"])[t.y]},
            {"prediction": lambda t: np.c_[t.p, 1 - t.p]},
            "cannot match",
        ),
        ({}, {"y": None}, "y="),
        ({}, {"z": "Y"}, "different columns"),
        ({}, {"z": "zz"}, "did you mean 'z'"),
        ({}, {"permutations": 10}, "could not fail"),
        ({}, {"tolerance": -1}, "tolerance="),
        ({}, {"prediction": lambda t: np.c_[-t.logit, t.logit], "threshold": 0}, "one column"),
        ({}, {"structure": "causal"}, "unknown structure"),
    ],
)
def test_bad_input(table, changes, options, message):
    with pytest.raises(CfinvError, match=message):
        run(table.assign(**changes), **options)


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--prediction", "baseline", "--text", "genre"),
        ("--model", "m"),
        ("--prediction", "baseline", "--model", "m"),
    ],
)
def test_predictions_come_from_a_column_or_a_model(cli, options):
    assert "--model" in cli("audit", EXAMPLE, *ROLES, "--structure", "anti-causal", *options).error


def test_the_report_keeps_text_as_text(cli, table, tmp_path):
    table.assign(z=np.array(["<script>", r"_$\frac$"])[table.z]).to_csv(tmp_path / "t.csv")
    roles = ("--prediction", "p", "--z", "z", "--y", "y", "--structure", "anti-causal")
    assert cli("audit", tmp_path / "t.csv", *roles, "--report", tmp_path / "t.html").status == 0
    page = (tmp_path / "t.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and page.count("<img") == 4


def test_auditing_a_file_imports_no_torch():
    arguments = f"{str(EXAMPLE)!r}, 'baseline', 'genre', structure='causal-confounded'"
    code = f"import sys, estimators; estimators.audit({arguments})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_a_model_scores_the_texts_as_its_pipeline_would(cli, tmp_path):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "film", "play"]
    tokenizer = transformers.BertTokenizer(vocab={word: code for code, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=8, id2label={0: "up", 1: "down"}, initializer_range=1.0, **sizes
    )
    transformers.set_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    y, z = np.random.default_rng(0).integers(2, size=(2, 60))
    texts = [f"{words[4 + label]} {words[6 + level]}" for label, level in zip(y, z, strict=True)]
    scored = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer)(texts, top_k=None)
    table = pd.DataFrame([{one["label"]: one["score"] for one in row} for row in scored])
    table = table.assign(text=["", *texts[1:]], y=np.array(["up", "down"])[y], z=z)
    table.to_csv(tmp_path / "texts.csv")
    roles = ("--text", "text", "--z", "z", "--y", "y", "--structure", "anti-causal", "--json")
    found = cli("audit", tmp_path / "texts.csv", "--model", tmp_path / "model", *roles).json
    expected = run(table[1:], ["up", "down"])
    assert found["left_out"]["missing_prediction"] == 1 and not found["passed"]
    assert found["groups"] == expected.to_dict()["groups"]
    assert found["mmd2"] == pytest.approx(expected.mmd2, rel=0.01)
    one = cli(
        "audit",
        tmp_path / "texts.csv",
        "--model",
        tmp_path / "model",
        "--output",
        "up",
        "--positive",
        "up",
        *roles,
    )
    assert one.json["groups"] == found["groups"]
