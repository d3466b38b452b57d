"""Options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from cfinv.errors import CfinvError
from cfinv.structure import Structure

if TYPE_CHECKING:
    from cfinv.io.tables import TableFile

T = TypeVar("T")

_OF_THE_OUTPUT = ("as_json", "report", "check")


def flag(text: str, metavar: str | None = None, panel: str | None = None, *names: str, **limits: Any) -> Any:
    """An option, named after its parameter unless ``names`` are given."""
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **limits)


def _page(path: Path | None) -> Path | None:
    """Checked before the work starts, and so that a slip cannot replace a data file with a page."""
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise CfinvError(f"--report needs a name that ends in .html, not {path}")
    return path


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[
    Path | None,
    typer.Option(
        "--report",
        metavar="FILE.html",
        dir_okay=False,
        callback=_page,
        help="Also write a self-contained page.",
    ),
]
Check = Annotated[
    bool, typer.Option("--check", help="Exit with status 1 if the verdict is failed, and 3 if inconclusive.")
]
Missing = Annotated[
    list[str] | None,
    flag("A value that means unknown in that column. Repeatable.", "COL=VALUE", "Doubtful values"),
]
Categorical = Annotated[
    list[str] | None,
    flag("Its doubtful values are levels, as Aa beside aa. Repeatable.", "COL", "Doubtful values"),
]
Model = Annotated[str, typer.Argument(help="A model file (TOML or JSON), or the name of a built-in model.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
StructureOption = Annotated[
    Structure,
    typer.Option(
        "--structure",
        help="Did the label exist first and shape the input, as a rating shapes a review? "
        "Then anti-causal. "
        "If the input causes the label instead, why do Y and Z go together: a common cause "
        "(causal-confounded), or the way rows were collected (causal-selected)?",
    ),
]


class Loss(StrEnum):
    SQUARED = "squared"
    CROSS_ENTROPY = "cross-entropy"


LossOption = Annotated[Loss, typer.Option("--loss", help="The loss that risks and minimisers refer to.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def keywords(parameters: dict[str, Any], **lists: Callable[[str], Any]) -> dict[str, Any]:
    """A command's parameters for its Python form: those that were given, with the named ``lists`` split.

    A table's ``file`` becomes ``data``, and carries the options that settle its doubtful values.
    """
    arguments = given(**{name: value for name, value in parameters.items() if name not in _OF_THE_OUTPUT})
    for name in lists.keys() & arguments.keys():
        text = arguments[name] if isinstance(arguments[name], str) else ",".join(arguments[name])
        arguments[name] = split(f"--{name.replace('_', '-')}", text, lists[name])
    if "file" in arguments:
        arguments["data"] = table_file(
            *(arguments.pop(name, None) for name in ("file", "missing", "categorical"))
        )
    return arguments


def table_file(path: Path, missing: list[str] | None, categorical: list[str] | None) -> "TableFile":
    """A table's file with the options that settle its doubtful values."""
    from cfinv.io.tables import TableFile

    marks: dict[str, list[str]] = {}
    for name, equals, value in (each.partition("=") for each in missing or ()):
        if not equals:
            raise CfinvError(f"--missing {name!r} is not of the form COL=VALUE")
        marks.setdefault(name, []).append(value)
    return TableFile(path, marks, categorical or ())


def split(option: str, text: str, convert: Callable[[str], T]) -> list[T]:
    """The comma-separated values of ``option``."""
    try:
        return [convert(part.strip()) for part in text.split(",")]
    except ValueError as error:
        raise CfinvError(f"{option} {text!r}: {error}") from error
