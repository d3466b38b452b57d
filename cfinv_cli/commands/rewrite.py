"""The command ``cfinv rewrite``."""

from pathlib import Path
from typing import Annotated

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.options import flag

_REWRITER = "The rewriter"
_LATER = "A rewriter is asked twice for each row, and a scorer three times."


@shared.with_endpoints(_LATER)
def rewrite(
    model: shared.Model,
    file: shared.File,
    text: shared.TextColumn,
    z: Annotated[str, flag("The attribute, which has two levels.", "COL", "Columns", "--z")],
    text_pair: Annotated[
        str | None, flag("The second text of each pair, which is then the one rewritten.", "COL", "Columns")
    ] = None,
    treated: Annotated[str | None, flag("The level that has the attribute (default 1).", "LEVEL")] = None,
    rewriter: Annotated[str | None, flag("A language model.", "MODEL", _REWRITER)] = None,
    rewrite_prompt: Annotated[Path | None, flag("It holds {text} and {level}.", "FILE", _REWRITER)] = None,
    wording: Annotated[
        list[str] | None, flag("What {level} says for a level. Repeatable.", "LEVEL=WORDS", _REWRITER)
    ] = None,
    rewriter_endpoint: Annotated[str | None, flag("Its OpenAI-compatible server.", "URL", _REWRITER)] = None,
    rewrites: Annotated[
        str | None, flag("In its place: ready rewrites, and their rewrites.", "COL,COL", _REWRITER)
    ] = None,
    cluster: shared.Cluster = None,
    skip_empty: shared.SkipEmpty = False,
    label: shared.Label = None,
    labels: shared.Labels = None,
    max_length: shared.MaxLength = None,
    device: shared.Device = None,
    prompt: shared.Prompt = None,
    endpoint: shared.Address = None,
    out: Annotated[
        Path | None, flag("Write each row's rewrites and scores to this table.", "FILE", dir_okay=False)
    ] = None,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    header: options.Header = None,
    force: options.Force = False,
) -> Result:
    """Estimate how an attribute that no word list can edit, such as formality, moves a score.

    Each text is rewritten to the attribute's other level and back again, and the two rewrites are compared,
    so that the rewriter's side effects cancel.
    """
    arguments = options.keywords(locals(), labels=str, rewrites=str)
    if wording:
        arguments["wording"] = dict(options.pair("--wording", each, "LEVEL=WORDS") for each in wording)
    import textexp

    return textexp.rewrite_table(**arguments)
