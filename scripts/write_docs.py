"""Write the generated pages: ``python scripts/write_docs.py [hypotheses] [reference] [api/scm] ...``."""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import typer.main

import scm
from cfinv import Result
from cfinv.io.files import write_text
from cfinv.report.views import ReportTable, show
from cfinv_cli.main import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PACKAGES = {
    "cfinv": "Errors, results, predictors and the table reader, which the other packages share.",
    "scm": "Causal models, exact queries, and checks of theorems and conjectures.",
    "estimators": "Audits, repairs, penalties, bounds from data, and the simulator.",
    "textexp": "Tests and training of text models, and the papers' text experiments.",
}


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(
        "| " + " | ".join(show(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def hypotheses() -> Iterator[str]:
    view = scm.ablate(seconds=3600).view()
    *_, found, note = view.sections
    assert isinstance(found, ReportTable)
    yield "# Why each hypothesis is there"
    yield (
        "Each hypothesis of each [repaired statement](theorems.md) is dropped in turn, and random models are "
        "searched for a counterexample. This also shows that every check can fail. `cfinv "
        "falsify all` prints the "
        "table, and `make docs` writes this page. `N ~ (p, q)` is noise that is 0 with "
        "probability p and 1 with q."
    )
    yield f"{view.headline} {note}"
    rows = [
        (name, f"`{dropped}`", model if model == "none found" else f"`{model}`", why)
        for name, dropped, model, why in found.rows
    ]
    yield table(found.columns, rows)
    yield "## Conditions"
    yield "Any of these can be a hypothesis or the conclusion of a conjecture. M is the maximal invariant."
    yield table(
        ["Name", "Meaning"], [(f"`{name}`", condition.text) for name, condition in scm.CONDITIONS.items()]
    )


def reference() -> Iterator[str]:
    yield "# Reference"
    yield (
        "`make docs` writes this page from the code. Every command takes `--json`, which "
        "prints one JSON object "
        "alone, and `--report FILE.html`, which also writes a self-contained page. `--force` replaces "
        "[an output that is not cfinv's own](data-files.md#writing). In JSON, "
        "exact numbers are "
        'strings such as `"3/16"` and undefined ones are `null`. Progress goes to standard error. '
        "The exit status is "
        "0 when done, 2 for bad input and 4 for other trouble; with `--check` it is 0 passed, 1 failed and "
        "3 inconclusive. `cfinv --install-completion` sets up the shell."
    )
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## `cfinv {name}`"
        yield " ".join(command.help.split("\n\n")[0].split())
        parameters = inspect.signature(command.callback).parameters
        options = [option for option in command.params if option.name not in ("as_json", "report", "force")]
        yield table(
            ["Argument", "Default", "Meaning"],
            [_option_row(option, parameters[option.name].annotation) for option in options],
        )
    yield "## Python"
    yield (
        "Every result prints as a report, and has `basis` (exact, certified or estimated), `to_dict()`, "
        "`to_frame()` and `plot()`. Bad input raises `cfinv.CfinvError`. `scm.strategies` holds the "
        "[Hypothesis strategies](verifying.md#your-own-conjectures)."
    )
    yield table(
        ["Package", "Holds"], [(f"[`{name}`](api/{name}.md)", what) for name, what in PACKAGES.items()]
    )


def api(package: str) -> Iterator[str]:
    """A package's names, linked to their source. site_hooks.py adds their docstrings to the site."""
    yield f"# The `{package}` package"
    yield (
        f"{PACKAGES[package]} Each name leads to its signature, arguments and fields, which `help()` also "
        "shows. `make docs` writes this page from the code."
    )
    module = importlib.import_module(package)
    exports = ast.parse((ROOT / package / "__init__.pyi").read_bytes()).body
    sources = {export.names[0].name: export.module.replace(".", "/") for export in exports}
    yield table(
        ["Name", "Summary"],
        [
            (f"[`{name}`](../../{package}/{sources[name]}.py)", _summary(getattr(module, name)))
            for name in sorted(module.__all__, key=str.lower)
        ],
    )
    if parts := [kind for kind in _parts_of_results() if kind.__module__.startswith(f"{package}.")]:
        yield "Results also hold objects of these types, which you need not import."
        yield table(
            ["Type", "Summary"],
            [
                (f"[`{kind.__name__}`](../../{kind.__module__.replace('.', '/')}.py)", _summary(kind))
                for kind in parts
            ],
        )


def _parts_of_results() -> list[type]:
    """The classes that are not public, and that a public result shows in its fields, however deep."""
    modules = list(map(importlib.import_module, PACKAGES))
    public = [getattr(module, name) for module in modules for name in module.__all__]
    found: list[type] = []
    waiting = [each for each in public if isinstance(each, type) and issubclass(each, Result)]
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if isinstance(kind, type) and dataclasses.is_dataclass(kind) and kind not in found:
            found.append(kind)
            waiting += [field.type for field in dataclasses.fields(kind) if field.repr]
    return sorted((kind for kind in found if kind not in public), key=lambda kind: kind.__name__)


def _choices(annotation: object) -> list[object]:
    if isinstance(annotation, enum.EnumType):
        return list(annotation)
    parts = typing.get_args(annotation)
    is_literal = typing.get_origin(annotation) is typing.Literal
    return list(parts) if is_literal else [choice for part in parts for choice in _choices(part)]


def _option_row(option: object, annotation: object) -> tuple[str, str, str]:
    name = option.opts[0] if option.opts[0].startswith("-") else option.name.upper()
    choices = " or ".join(f"`{choice}`" for choice in _choices(annotation))
    default = (
        "required"
        if option.required
        else ""
        if option.default is None or option.default is False
        else f"`{option.default}`"
    )
    return (
        f"`{name}`",
        default,
        " ".join(filter(None, [choices and f"{choices}.", *(option.help or "").split()])),
    )


def _summary(thing: object) -> str:
    if isinstance(thing, dict):
        return "By name: " + ", ".join(f"`{key}`" for key in thing) + "."
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split()).replace("``", "`")


PAGES = {"hypotheses": hypotheses, "reference": reference}
PAGES |= {f"api/{package}": functools.partial(api, package) for package in PACKAGES}

if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        write_text(DOCS / f"{page}.md", "\n\n".join(PAGES[page]()) + "\n")
