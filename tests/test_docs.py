"""The manual's examples and the notebooks run, the manual agrees with the code, and its site builds."""

import importlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PACKAGES = ("cfinv", "scm", "estimators", "textexp")
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def name(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys, cli):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            capsys.readouterr()
            exec(compile(code, name(page), "exec"), namespace)
            assert not shown or capsys.readouterr().out.split() == shown.split()
        for command in re.findall(r"^\$ cfinv (.*)", code.replace("\\\n", " "), re.MULTILINE):
            outcome = cli(*shlex.split(command, comments=True))
            may_fail = "--check" in command and page.parent.name != "tutorials"
            assert outcome.status == 0 or (outcome.status == 1 and may_fail), outcome.out + outcome.err


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["hypotheses", "reference", *(f"api/{package}" for package in PACKAGES)])
def test_a_generated_page_is_up_to_date(page):
    written = "\n\n".join(runpy.run_path(str(ROOT / "scripts" / "write_docs.py"))["PAGES"][page]()) + "\n"
    assert written == (ROOT / "docs" / f"{page}.md").read_text("utf-8"), "run: make docs"


def build_site(folder, out):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", out]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_site_builds_with_every_public_name_and_nothing_from_other_hosts(tmp_path):
    built = build_site(ROOT, tmp_path)
    assert built.returncode == 0, built.stderr

    for package in PACKAGES:
        page = (tmp_path / "api" / f"{package}.html").read_text("utf-8")
        names = importlib.import_module(package).__all__
        assert [name for name in names if f'id="{package}.{name}"' not in page] == []
    assert "largest_observed" in (tmp_path / "api" / "estimators.html").read_text("utf-8")
    assert 'id="scm.SCM.probability"' in (tmp_path / "api" / "scm.html").read_text("utf-8")
    assert (tmp_path / "repository" / "examples" / "reviews.toml").is_file()
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        shown = tmp_path / "repository" / "notebooks" / f"{notebook.stem}.html"
        pictures = re.findall(r'src="([^"]+\.png)"', shown.read_text("utf-8"))
        assert any(picture.startswith(notebook.stem) for picture in pictures)
    assert "<code>independent(A, B | C, D)</code>" in (tmp_path / "claims.html").read_text("utf-8")

    fetched = re.compile(r"""(?:\ssrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//[^\s>]*""")
    files = [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]
    assert [address for file in files for address in fetched.findall(file.read_text("utf-8"))] == []


def test_a_broken_link_or_anchor_stops_the_site(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "index.md").write_text("[a](gone.md) [b](#nowhere) [c](../missing.toml)")
    (tmp_path / "scripts").mkdir()
    shutil.copy(ROOT / "scripts" / "site_hooks.py", tmp_path / "scripts")
    (tmp_path / "mkdocs.yml").write_text(f"INHERIT: {ROOT / 'mkdocs.yml'}\nnav: [index.md]\nplugins: []\n")
    built = build_site(tmp_path, tmp_path / "site")
    warnings = [line for line in built.stderr.splitlines() if line.startswith("WARNING")]
    assert built.returncode != 0
    assert all(any(link in line for line in warnings) for link in ("gone.md", "#nowhere", "missing.toml"))


def test_the_text_results_are_those_of_the_stored_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = runpy.run_path(str(ROOT / "scripts" / "write_results.py"))
    parts = script["parts"]()
    for page in script["PAGES"]:
        assert "<!-- results:" in page.read_text("utf-8")
        assert script["filled"](page, parts) == page.read_text("utf-8"), "run: make docs"


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=name)
def test_notebooks_run_and_show_figures(path, tmp_path, monkeypatch):
    def has_figure(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return any("image/png" in output.get("data", {}) for output in outputs)

    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    assert has_figure(notebook), "a code host shows only the stored outputs"
    client = NotebookClient(
        notebook, timeout=600, startup_timeout=300, resources={"metadata": {"path": str(tmp_path)}}
    )
    assert has_figure(client.execute())


def test_the_version_is_that_of_the_changelog_and_the_citation():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.search(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
