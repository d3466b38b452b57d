"""The entry point.

The exit status is 0 done or passed, 1 failed, 3 inconclusive, 2 bad input, and 4 any other trouble.
"""

import importlib
import io
import sys
import traceback
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cfinv.errors import ON_COMMAND_LINE, CfinvError
from cfinv.report.verdicts import GateVerdict
from cfinv.report.views import printable
from cfinv_cli.output import NotPassed, with_output

_TROUBLE = 4
_GATED = ("verify", "falsify", "audit", "stress")
_COMMANDS = {
    "Check a theorem on a causal model": ("verify", "falsify", "signatures"),
    "What would have happened? Was a cause necessary or sufficient?": (
        "query",
        "causation",
        "bounds",
        "features",
    ),
    "Does a predictor lean on something that it should not?": ("audit", "stress", "rewrite"),
    "Train one that does not": ("train", "simulate", "experiment", "show"),
}


class _Command(TyperCommand):
    """Refuses a repeated option that takes one value, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each in given:
            takes_one = not (each.multiple or getattr(each, "is_flag", False))
            if takes_one and given.count(each) > 1 and not ctx.resilient_parsing:
                raise CfinvError(f"{each.opts[0]} takes one value, and is given {given.count(each)} times")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:  # the parser would end in silence
            print("\nInterrupted.", *dict.fromkeys(getattr(stop, "__notes__", ())), file=sys.stderr)
            raise


app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
for panel, names in _COMMANDS.items():
    for name in names:
        command = getattr(importlib.import_module(f"cfinv_cli.commands.{name}"), name)
        app.command(name, cls=_Command, rich_help_panel=panel)(with_output(command, name in _GATED))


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


def _print_warning(message: object, *_: object, **__: object) -> None:
    print(f"warning: {printable(str(message))}", file=sys.stderr)


def main() -> None:
    token = ON_COMMAND_LINE.set(True)
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # redirected on Windows, it has a code page that lacks most letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            app(prog_name="cfinv")
    except NotPassed as gate:
        sys.exit(1 if gate.args[0] is GateVerdict.FAILED else 3)
    except (
        SystemExit
    ) as stop:  # the parser ends with 1 on a closed pipe, which a script would take for failed
        sys.exit(stop.code if stop.code in (None, 0, 2, 130) else _TROUBLE)
    except (CfinvError, OSError) as error:
        print(f"error: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(_TROUBLE)
    finally:
        ON_COMMAND_LINE.reset(token)
