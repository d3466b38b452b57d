"""The entry point. Exit status: 0 done, 1 an enforced check failed, 2 bad input."""

import importlib
import sys
from typing import Annotated

import typer

from cfinv.errors import CfinvError
from cfinv.report.views import printable

_COMMANDS = {
    "Check a theorem on a causal model": ("verify", "falsify", "signatures"),
    "Was a cause necessary or sufficient?": ("causation", "bounds", "features"),
    "Does a predictor lean on something that it should not?": ("audit", "stress"),
    "Train one that does not": ("train", "simulate", "experiment"),
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
for panel, names in _COMMANDS.items():
    for name in names:
        command = getattr(importlib.import_module(f"cfinv_cli.commands.{name}"), name)
        app.command(name, rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cfinv {version('cfinv')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find, test and remove reliance on spurious correlations, with exact counterfactuals."""


def main() -> None:
    try:
        app(prog_name="cfinv")
    except (CfinvError, OSError, MemoryError) as error:
        message = " ".join(str(error).splitlines()) or "out of memory"
        print(f"error: {printable(message)}", file=sys.stderr)
        sys.exit(2)
