"""What holds for the source as a whole, and for every command."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import estimators

ROOT = Path(__file__).parents[2]
AUDIT = ["audit", ROOT / "examples" / "predictions.csv", "--prediction", "invariant", "--z", "genre"]
AUDIT += ["--y", "liked", "--structure", "anti-causal", "--check"]


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for package in ("cfinv", "scm", "estimators", "textexp", "cfinv_cli")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef)
    )
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    "trouble", [RuntimeError("CUDA out of memory"), MemoryError(), SystemExit(1), EOFError()]
)
def test_no_crash_looks_like_a_verdict(cli, monkeypatch, trouble):
    assert cli(*AUDIT).status == 0

    def crash(**_):
        raise trouble

    monkeypatch.setattr(estimators, "audit", crash)
    assert cli(*AUDIT).status == 4


def test_a_closed_pipe_does_not_look_like_a_verdict():
    command = [sys.executable, "-u", "-m", "cfinv_cli", "verify", "z-causes-label", "--check"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
        assert process.wait() == 4


def test_each_interface_is_told_its_own_option_names(cli):
    assert "with --y" in cli(*AUDIT[:6], "--structure", "anti-causal").error
    with pytest.raises(ValueError, match="with y="):
        estimators.audit(AUDIT[1], "invariant", "genre", structure="anti-causal")


@pytest.mark.parametrize(
    "arguments",
    [
        ["causation", "coin-bet", "--cause", "X", "--effect", "U", "--effect", "Y"],
        ["query", "coin-bet", "Y", "--seed=1", "--seed", "2"],
        ["audit", "absent.csv", "--report", "a.html", "--report", "b.html"],
    ],
)
def test_an_option_with_one_value_is_not_repeated(cli, arguments):
    assert f"{arguments[-2]} takes one value, and is given 2 times" in cli(*arguments).error
    assert cli("query", "coin-bet", "Y", "--given", "X == 1", "--given", "Y == 1", "--json", "--json").json
