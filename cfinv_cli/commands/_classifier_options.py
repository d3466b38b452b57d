"""Options of the commands that question a text classifier. Each takes its name from the parameter."""

from pathlib import Path
from typing import Annotated

import typer

from cfinv_cli.options import flag

_DATA, _MODEL = "Columns", "The model"

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A classifier: a Hugging Face name or a folder.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="A table of texts.")]
TextColumn = Annotated[str, flag("The texts.", "COL", _DATA)]
TextPair = Annotated[str | None, flag("The second text of each pair, such as a hypothesis.", "COL", _DATA)]
Counterfactual = Annotated[str | None, flag("A ready counterfactual of --text.", "COL", _DATA)]
CounterfactualPair = Annotated[str | None, flag("One of --text-pair.", "COL", _DATA)]
Y = Annotated[str | None, flag("The true labels.", "COL", _DATA, "--y")]
CounterfactualY = Annotated[str | None, flag("The counterfactuals' true labels.", "COL", _DATA)]
Group = Annotated[str | None, flag("With --y: rows are paired within each of its values.", "COL", _DATA)]
SkipEmpty = Annotated[bool, flag("Leave out rows with an empty text.", None, _DATA, "--skip-empty")]
Label = Annotated[str | None, flag("Ask about this label alone. A multi-label head needs it.", None, _MODEL)]
Threshold = Annotated[
    float | None, flag("The label holds from this probability up (multi-label: 0.5).", None, _MODEL)
]
Labels = Annotated[str | None, flag("Names for the model's outputs, in order.", "A,B", _MODEL)]
MaxLength = Annotated[
    int | None, flag("Cut texts at this many tokens, not at the model's limit.", None, _MODEL)
]
Device = Annotated[str | None, flag("cpu, cuda, ...; a GPU if there is one.", None, _MODEL)]
