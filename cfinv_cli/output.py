"""How every command ends: print the result, write the report, set the exit status."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

from cfinv.gates import Gated, GateVerdict
from cfinv.report.results import Result
from cfinv.structure import Structure

if TYPE_CHECKING:
    from scm.model import SCM


class NotPassed(Exception):
    """Carries the verdict of an enforced gate out to the entry point."""


def emit(
    result: Result,
    as_json: bool,
    report: Path | None,
    *,
    graph: "SCM | Structure | None" = None,
    check: bool = False,
    failed: bool = False,
) -> None:
    """Print ``result``. The report draws ``graph``; ``check`` enforces the result's gate."""
    try:
        _print(result, as_json)
    finally:  # a closed pipe must not cost the report, nor a full disk the printed result
        if report is not None:
            from cfinv_cli.report import write_report

            write_report(report, result, graph)
    if failed:
        raise NotPassed(GateVerdict.FAILED)
    if check and not cast(Gated, result).passed:
        raise NotPassed(cast(Gated, result).verdict)


def _print(result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    elif sys.stdout.isatty():
        import rich

        rich.print(result)
    else:
        print(result)
