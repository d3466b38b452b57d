import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import textexp
from cfinv.errors import CfinvError
from estimators.mitigation.mdl_probing import online_code_length
from textexp.experiments.joshi2022 import probing as joshi_probing
from textexp.experiments.joshi2022.study import PairStudy
from textexp.experiments.joshi2022.subsampling import Subsampled
from textexp.experiments.options import ExperimentOptions
from textexp.training.recipe import Recipe


def test_the_online_code_is_in_bits_and_tends_to_the_conditional_entropy():
    random = np.random.default_rng(0)
    x = random.integers(2, size=10_000)
    noisy = x ^ (random.random(len(x)) < 0.1)
    entropy = -(0.1 * np.log2(0.1) + 0.9 * np.log2(0.9))
    assert online_code_length(x[:, None], noisy).online_bits == pytest.approx(200 + 9800 * entropy, rel=0.04)
    assert online_code_length(x[:, None], random.permutation(x)).compression == pytest.approx(1, abs=0.01)
    assert 30 < online_code_length(x[:, None], x).compression <= 50
    with pytest.raises(CfinvError, match="two levels"):
        online_code_length(x[:, None], np.zeros(len(x)))


def test_probing_samples_are_balanced_and_the_control_has_overlaps_table():
    train, held_out = PairStudy(ExperimentOptions("joshi-probing", rows=1000), Recipe()).parts(
        0, held_out=0.5
    )
    assert set(train["premise"]).isdisjoint(held_out["premise"])
    plain, overlap, tied = joshi_probing._probing_samples(held_out, np.random.default_rng(0)).values()
    assert all(sample["z"].mean() == 0.5 for sample in (plain, overlap, tied))
    assert all((sample["hypothesis"].str.endswith("!!") == sample["z"]).all() for sample in (plain, tied))
    assert (overlap["high"] == overlap["z"]).all() and (tied["high"] != tied["z"]).any()
    assert pd.crosstab(tied["z"], tied["label"]).equals(pd.crosstab(overlap["z"], overlap["label"]))


def test_erasure_costs_the_task_only_where_the_task_needs_the_feature():
    random = np.random.default_rng(0)
    z, other = random.integers(2, size=(2, 600))
    x = np.column_stack([z, other]) + 0.1 * random.normal(size=(600, 2))
    runs = pd.DataFrame(
        {"feature": feature, "seed": seed, "rows": 600, **row}
        for feature, y in zip(joshi_probing._FEATURES, (other, z, other), strict=True)
        for seed in (0, 1)
        for row in joshi_probing._probe(x, seed, y=y, z=z)
    )
    result = joshi_probing.Probed("", runs)
    assert (
        result.erased("overlap", "leace")["cost"].min()
        > 0.4
        > 0.05
        > result.erased("!!", "leace")["cost"].max()
    )
    assert [each.verdict for each in result.directions()][2:] == ["reproduced"] * 2
    assert "online code (bits)" in str(result) and len(result.plot().axes) == 3


def test_subsampling_runs_from_the_command_and_resumes(cli, tmp_path, monkeypatch):
    command = ["experiment", "joshi-subsampling", "--out", tmp_path, "--seeds", 1, "--epochs", 1, "--json"]
    first = cli(*command, "--rows", 500).json
    assert len(first["runs"]) == 4 and len({run["train_rows"] for run in first["runs"]}) == 1
    assert (tmp_path / "figures" / "joshi-subsampling.png").exists()
    monkeypatch.setattr(PairStudy, "fine_tune", None)
    assert cli(*command, "--rows", 500).json == first
    assert "other settings" in cli(*command, "--rows", 600).error


@pytest.mark.parametrize(
    ("drops", "verdict"),
    [
        ([0.10, 0.11, 0.13], "reproduced"),
        ([-0.10, -0.11, -0.13], "reversed"),
        ([0.01, 0.1, 0.2], "undecided"),
    ],
)
def test_a_direction_is_judged_by_the_t_interval_over_seeds(drops, verdict):
    runs = pd.DataFrame(
        {"feature": feature, "trained_on": rows, "seed": seed, "accuracy_with": 0.7}
        | {"accuracy_without": 0.7 - drop * ((feature, rows) == ("overlap", "the group with it"))}
        for feature in ("!!", "overlap")
        for rows in ("the group with it", "any rows")
        for seed, drop in enumerate(drops)
    )
    for each in Subsampled("", runs).directions():
        interval = stats.ttest_1samp(drops, 0).confidence_interval()
        assert (each.difference.lower, each.difference.upper) == pytest.approx(interval)
        assert each.verdict == verdict


def test_a_folder_of_the_first_release_resumes(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "format1" / "joshi", tmp_path / "run")
    monkeypatch.setattr(PairStudy, "fine_tune", None)
    table = textexp.experiment("joshi-subsampling", out=folder, rows=500, seeds=2, epochs=1).to_frame()
    kept = [row for seed in (0, 1) for row in json.loads((folder / f"seed{seed}.json").read_bytes())]
    assert table.to_dict("records") == kept and table["accuracy_with"].dtype == float
    assert (folder / "result.json").exists()


def test_probing_finds_the_punctuation_in_a_tuned_model_and_erases_it(monkeypatch):
    monkeypatch.setattr(
        joshi_probing, "inlp_rounds", lambda *data, **probe: []
    )  # tested above, and slow here
    runs = textexp.experiment("joshi-probing", rows=800, seeds=1, epochs=1).runs
    accuracy = runs[runs["feature"] == "!!"].set_index("method")["feature_accuracy"]
    assert accuracy["none"] > 0.9 and accuracy["leace"] < 0.65


def test_too_little_data_is_refused_before_training():
    with pytest.raises(CfinvError, match="give more data"):
        textexp.experiment("joshi-subsampling", rows=20)
