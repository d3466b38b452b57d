"""Run folders and a model that the first release wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import transformers

import estimators
import textexp
from cfinv import CfinvError
from textexp.training.loop.fitting import Fitter

RELEASED = Path(__file__).parents[2] / "fixtures" / "format1"
pytestmark = pytest.mark.usefixtures("no_figures")


def resume(name, folder, **options):
    """The fixtures hold one model, which stands in for each run's own."""
    shutil.copytree(RELEASED / name, folder, dirs_exist_ok=True)
    for run in (folder / "runs").iterdir():
        shutil.copytree(RELEASED / "screened_model", run / "model")
    columns = {"text": "review", "y": "mood", "z": "colour", "counterfactual": "edited"}
    options |= {"model": RELEASED / "encoder", "strengths": [1], "epochs": 8, "learning_rate": 0.03}
    return textexp.train(RELEASED / "reviews.csv", structure="anti-causal", out=folder, **columns, **options)


def test_a_finished_folder_gives_its_stored_result_without_training(tmp_path, monkeypatch):
    monkeypatch.setattr(Fitter, "run", None)
    now = resume("finished", tmp_path).to_dict()
    stored = json.loads((RELEASED / "finished" / "result.json").read_bytes())
    assert now.keys() >= stored.keys()
    for key in ("chosen", "chosen_strengths", "screened_words", "rule", "structure"):
        assert now[key] == stored[key]
    for key in ("runs", "validation"):
        released = pd.DataFrame(stored[key])
        pd.testing.assert_frame_equal(pd.DataFrame(now[key])[released.columns], released, atol=1e-9)


def test_screened_runs_that_are_left_to_train_are_refused_with_the_way_out(tmp_path):
    shutil.copytree(RELEASED / "finished", tmp_path / "stopped")
    shutil.rmtree(tmp_path / "stopped" / "runs" / "screened-conditional-1-seed0")
    (tmp_path / "stopped" / "result.json").unlink()
    with pytest.raises(CfinvError, match=r"screening, which was removed.*conditional-1-seed0.*show"):
        resume(tmp_path / "stopped", tmp_path / "out")
    assert estimators.show(tmp_path / "out").runs["method"].tolist() == ["none"]
    with pytest.raises(CfinvError, match="was removed.*estimated-pairing"):
        resume("unfinished", tmp_path / "other", methods=["screened-conditional"])


def test_an_unfinished_folder_trains_only_the_run_that_it_lacks(tmp_path, monkeypatch):
    trained, run = [], Fitter.run
    monkeypatch.setattr(Fitter, "run", lambda *given, **more: trained.append(given[1]) or run(*given, **more))
    result = resume("unfinished", tmp_path, methods=["reweighting", "conditional"])
    assert [each.key for each in trained] == ["conditional-1-seed0"]
    assert sorted(result.runs["method"]) == ["conditional", "none", "reweighting"]
    old, new = (
        json.loads((tmp_path / "runs" / name / "run.json").read_bytes())
        for name in ("none-0-seed0", "conditional-1-seed0")
    )
    assert old.keys() == new.keys() and old["environment"].keys() == new["environment"].keys()


def test_a_screened_export_still_loads_and_skips_its_words():
    folder = RELEASED / "screened_model"
    assert transformers.AutoTokenizer.from_pretrained(folder).tokenize("good Red w1") == ["good", "w1"]
    model = textexp.load_classifier(folder)
    assert model.encode(["good red w1"]) == model.encode(["good blue w1"])
    assert model.labels == ("glad", "sad")
    assert model.probabilities(["good w1", "bad w1"]).argmax(1).tolist() == [0, 1]
