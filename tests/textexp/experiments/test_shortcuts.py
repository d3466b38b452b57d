from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import estimators
import textexp
from cfinv import CfinvError
from textexp.corpora.generated import generated_reviews
from textexp.experiments.shortcuts import benchmark
from textexp.experiments.shortcuts.corpora import Corpora
from textexp.experiments.shortcuts.tasks import SHORTCUTS

ENCODER = Path(__file__).parents[2] / "fixtures" / "format1" / "encoder"


@pytest.mark.parametrize(
    ("name", "gamma"),
    [("markers", 0.3), ("names", 0.8), ("typos", 0.8), ("filler", 0.8), ("confounded-names", 0.65)],
)
def test_a_planted_task_has_its_association_and_exact_counterfactuals(name, gamma):
    task = SHORTCUTS[name].build(generated_reviews(3000), 1200, 0)
    assert np.mean(task.train.y == task.train.z) == pytest.approx(gamma, abs=0.04)
    assert task.test.edited.mean() > 0.95 and not {*task.train.texts, *task.train.edits} & {*task.test.texts}
    if name == "filler":
        rows = zip(task.test.texts, task.test.edits, task.test.z, strict=True)
        assert all(other in text if z else text in other for text, other, z in rows)


def test_files_are_known_by_their_columns(tmp_path):
    pd.DataFrame({"comment": ["a", "b"], "label": ["normal", "hatespeech"]}).to_csv(tmp_path / "a.csv")
    styles = {"label": [1, 3, 5], "original": [*"abc"], "hemingway": ['"h"'] * 3, "shakespeare": ["s"] * 3}
    pd.DataFrame(styles).to_csv(tmp_path / "b.csv")
    corpora = Corpora(tmp_path)
    assert corpora.read("comments")["y"].tolist() == corpora.read("rewrites")["y"].tolist() == [0, 1]
    with pytest.raises(CfinvError, match="'names' needs a file of reviews"):
        textexp.experiment("shortcuts", data=[tmp_path], tasks=["names"])


def test_the_default_never_gets_true_pairs_and_the_folder_resumes(tmp_path, monkeypatch):
    options = {"tasks": ["names"], "rows": 130, "epochs": 1, "model": ENCODER, "max_length": 16, "seeds": 1}
    options |= {"methods": ["pairing"], "out": tmp_path}
    result = textexp.experiment("shortcuts", **options)
    assert set(result.runs["method"]) == {
        "none",
        "reweighting",
        "conditional",
        "estimated-pairing",
        "pairing",
    }
    assert not result.runs.query("method == 'pairing'")["chosen"].any()
    monkeypatch.setattr(benchmark, "text_sweep", None)
    (tmp_path / "seed0.json").unlink()
    assert textexp.experiment("shortcuts", **options).to_dict() == result.to_dict()
    assert estimators.show(tmp_path).view().headline == result.view().headline
