import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import textexp
from cfinv import CfinvError
from cfinv.io.outputs import check_output, write_output

TRIAL = Path(__file__).parents[2] / "examples" / "drug_trial.csv"
BOUNDS = ["bounds", "--cause", "drug", "--effect", "died", "--count", "count", "--experimental"]


def writing(text):
    return lambda path: path.write_text(text)


@pytest.mark.parametrize("name", ["a.toml", "a.html", "a.csv", "a.json"])
def test_only_our_unedited_file_is_replaced(tmp_path, name):
    path = tmp_path / name
    write_output(path, writing("first\n"))
    write_output(path, writing("second\n"))
    assert path.read_text().startswith("second")
    for edited in (path.read_text() + "mine", "mine" + path.read_text(), "mine"):
        path.write_text(edited)
        with pytest.raises(CfinvError, match="your own work.*force=True"):
            write_output(path, writing("third"))
        assert path.read_text() == edited
    write_output(path, writing("third"), force=True)
    assert path.read_text().startswith("third")


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    (data := tmp_path / "data.csv").write_text("a")
    os.link(data, tmp_path / "other.csv")
    with pytest.raises(CfinvError, match="is an input"):
        check_output(tmp_path / "other.csv", True, [None, str(data)])


def test_a_place_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CfinvError, match="cannot write"):
        check_output(tmp_path / "file" / "a.html")


def test_a_report_is_checked_before_the_work(tmp_path, cli):
    page = Path(shutil.copy(TRIAL, tmp_path / "page.html"))
    refused = cli(*BOUNDS, TRIAL, "--report", page)
    assert (refused.status, refused.out) == (2, "") and "--force" in refused.err
    assert "is an input" in cli(*BOUNDS, page, "--report", page, "--force").err
    assert page.read_bytes() == TRIAL.read_bytes()
    assert cli(*BOUNDS, TRIAL, "--report", page, "--force").status == 0
    assert cli(*BOUNDS, TRIAL, "--report", page).status == 0


def test_two_outputs_cannot_share_a_name(tmp_path, cli):
    page = tmp_path / "a.html"
    assert "two outputs" in cli("falsify", "3.2(3)", "--as-printed", "--out", page, "--report", page).error
    assert not page.exists()


def test_an_edited_witness_is_kept(tmp_path, cli):
    command = [*BOUNDS, TRIAL, "--witnesses", tmp_path]
    assert cli(*command).status == cli(*command).status == 0
    (tmp_path / "pns_upper.toml").write_text("mine")
    assert cli(*command).status == 2 and (tmp_path / "pns_upper.toml").read_text() == "mine"
    assert cli(*command, "--force").status == 0 and "[noise]" in (tmp_path / "pns_upper.toml").read_text()


@pytest.mark.parametrize(
    ("name", "message"), [("x.xlsx", "table format"), ("mine.csv", "own work"), ("data.csv", "an input")]
)
def test_a_table_of_features_is_checked_before_the_model_is_asked(tmp_path, name, message):
    for file in ("mine.csv", "data.csv"):
        (tmp_path / file).write_text("text\nnot good\n")
    with pytest.raises(CfinvError, match=message):
        textexp.features_table(pytest.fail, tmp_path / "data.csv", text="text", out=tmp_path / name)


def test_output_survives_a_narrow_code_page(tmp_path):
    (data := tmp_path / "t.csv").write_text("薬,died,count\n1,1,3\n1,0,2\n0,0,5\n", encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        "cfinv_cli",
        *("薬" if word == "drug" else word for word in BOUNDS),
        data,
    ]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and "薬" in done.stdout.decode()


def test_a_missing_extra_is_an_import_error():
    code = "import sys; sys.modules['faker'] = None\n"
    code += "try: import textexp\nexcept ImportError as e: print(e)"
    assert "pip install '.[text]'" in subprocess.check_output([sys.executable, "-c", code], text=True)
