import json
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import estimators
import scm
from cfinv import CfinvError
from cfinv.report.results import Basis, Result
from cfinv.report.views import View
from estimators.sweeps.runner import run_parts
from estimators.tabular import grid

SMALL = {"methods": ["none", "conditional"], "strengths": [8], "seeds": 2, "rows": 200}
SMALL["network"] = estimators.Network(steps=10)


@pytest.fixture
def fitted(monkeypatch):
    """The methods of each grid that is trained."""
    calls, fit = [], grid.fit_grid
    monkeypatch.setattr(grid, "fit_grid", lambda *a: calls.append([m.name for m, _ in a[1]]) or fit(*a))
    monkeypatch.setattr(estimators.Sweep, "named_figures", lambda sweep: {})
    return calls


def test_a_simulation_resumes_with_the_runs_that_its_folder_lacks(tmp_path, fitted):
    expected = estimators.simulate(**SMALL).runs.drop(columns="train_seconds")
    first = estimators.simulate(**SMALL, out=tmp_path)
    assert json.loads((tmp_path / "result.json").read_bytes()) == first.to_dict()
    assert estimators.simulate(**SMALL, out=tmp_path).to_dict() == first.to_dict()
    shutil.rmtree(tmp_path / "runs" / "conditional-8-seed1")
    resumed = estimators.simulate(**SMALL, out=tmp_path)
    assert fitted == [["none", "conditional"], ["none", "conditional"], ["conditional"]]
    pd.testing.assert_frame_equal(resumed.runs[expected.columns], expected, atol=1e-5)

    labels, scores = (np.load(tmp_path / n) for n in ("labels.npz", "runs/none-0-seed0/predictions.npz"))
    is_right = scores["test"].argmax(1) == labels["test/y"]
    assert is_right @ labels["test/weights"] == pytest.approx(first.runs["accuracy"][0])


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"rows": 201},
        {"gammas": [0.5]},
        {"rule": "balanced"},
        {"network": estimators.Network(steps=11)},
        {"model": scm.example("graded-anti-causal").replace(equations={"W": "W0 if Y else W1"})},
        {"shifts": {"same": scm.example("graded-anti-causal")}},
    ],
)
def test_a_folder_refuses_another_simulation(change, tmp_path, fitted):
    estimators.simulate(**SMALL, out=tmp_path)
    with pytest.raises(CfinvError, match="other settings"):
        estimators.simulate(**SMALL | change, out=tmp_path)


def test_the_command_keeps_its_folder(cli, tmp_path):
    small = ["--methods", "none", "--seeds", 1, "--rows", 200, "--steps", 5, "--hidden", 0]
    printed = cli("simulate", *small, "--out", tmp_path, "--json").json
    assert json.loads((tmp_path / "result.json").read_bytes()) == printed
    assert (tmp_path / "figures" / "domains.png").is_file()


@dataclass(frozen=True)
class Squares(Result):
    values: list
    basis = Basis.EXACT

    def view(self):
        return View("Squares.")

    def plot(self):
        return Figure()

    def to_frame(self):
        return pd.DataFrame({"square": self.values})


def test_other_work_resumes_at_the_part_that_failed(tmp_path):
    calls = []

    def square(number):
        calls.append(number)
        if calls == [1, 2]:
            raise KeyboardInterrupt
        return number**2

    parts = {f"seed{number}": lambda number=number: square(number) for number in (1, 2, 3)}
    with pytest.raises(KeyboardInterrupt):
        run_parts(parts, Squares, tmp_path, {}, "squares")
    assert run_parts(parts, Squares, tmp_path, {}, "squares").values == [1, 4, 9]
    assert calls == [1, 2, 2, 3]
    assert pd.read_csv(tmp_path / "runs.csv")["square"].tolist() == [1, 4, 9]
