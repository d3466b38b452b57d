"""The command ``cfinv show``."""

from pathlib import Path
from typing import Annotated

import typer

from cfinv.report.results import Result


def show(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What train, simulate or experiment wrote.")],
) -> Result:
    """Open a run folder of any release, finished or not, and show its results. Nothing is trained."""
    import estimators

    return estimators.show(folder)
