"""What a result says, described once and rendered for a terminal or as HTML. All text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING

from cfinv.report.direction import has_right_to_left, in_written_order

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from cfinv.report.verdicts import Gate

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_DENOMINATOR = 10**12
_MOST_UNFOLDED_ROWS = 10
_LONGEST_UNBROKEN_CELL = 28  # an estimate with its interval stays on one line
_LONGEST_PHRASE = 60
_SYMBOLS = {"passed": "\u2713", "failed": "\u2717", "inconclusive": "?"}
NEXT_STEPS = "What to do next"


@dataclass(frozen=True)
class Highlighted:
    """A table cell made of (text, is it highlighted) pieces."""

    pieces: Sequence[tuple[str, bool]]


@dataclass(frozen=True)
class ReportTable:
    """Rows of cells; each is a ``Highlighted``, or anything that ``show`` formats."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Listing:
    """Text whose lines and spaces matter, such as a model file."""

    text: str


@dataclass(frozen=True)
class View:
    """The words of a result.

    Attributes:
        headline: What was found.
        sections: Paragraphs and tables in reading order.
        definitions: A sentence for each measure that the headline, the picture or the first table uses.
        next_steps: What the reader can do about the finding. Backticks mark a command or a function.
        gate: The verdict, if the result has one.
    """

    headline: str
    sections: Sequence[str | ReportTable | Listing] = ()
    _: KW_ONLY
    definitions: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    gate: "Gate | None" = None

    @property
    def leads_with_gate(self) -> bool:
        """Whether the headline is the verdict and its reason."""
        return self.gate is not None and self.headline.startswith(str(self.gate))


def show(value: object) -> str:
    """A value as people read it. A fraction too long to read is shown as "about" its decimal."""
    if value is None or (isinstance(value, float) and value != value):
        return "undefined"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Fraction):
        return str(value) if value.denominator < _LONGEST_DENOMINATOR else f"about {float(value):.6g}"
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Real):
        return f"{float(value):.4g}"
    return printable(str(value))


def printable(text: str) -> str:
    """``text`` with control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def _pieces(cell: object) -> list[tuple[str, bool]]:
    if isinstance(cell, Highlighted):
        return [(printable(text), marked) for text, marked in cell.pieces]
    return [(show(cell), False)]


def as_text(view: View) -> View:
    """The view with each cell as the text that it shows, so that it can be stored as JSON."""

    def plain(table: ReportTable) -> ReportTable:
        rows = [["".join(piece for piece, _ in _pieces(cell)) for cell in row] for row in table.rows]
        return ReportTable(table.title, list(table.columns), rows)

    sections = [plain(each) if isinstance(each, ReportTable) else each for each in view.sections]
    return replace(view, sections=sections)


def to_terminal(view: View) -> Iterator["RenderableType"]:
    """The view as rich renderables."""
    import rich.box
    import rich.table
    from rich.text import Text

    def text(cell: object) -> "Text":
        return Text.assemble(*((piece, "reverse" if marked else "") for piece, marked in _pieces(cell)))

    yield Text(show(view.headline), style="bold")
    for section in filter(None, [" ".join(view.definitions), *view.sections]):
        yield Text()
        if isinstance(section, str):
            yield text(section)
            continue
        if isinstance(section, Listing):
            yield Text(printable(section.text.rstrip()), overflow="fold")
            continue
        if section.title:
            yield Text(show(section.title), style="italic")
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in section.columns:
            table.add_column(text(column), overflow="fold")
        for row in section.rows:
            table.add_row(*map(text, row))
        yield table
    if view.next_steps:
        yield Text()
        yield Text(f"{NEXT_STEPS}:", style="bold")
        steps = rich.table.Table.grid(padding=(0, 1))
        steps.add_column()
        steps.add_column(overflow="fold")
        for step in view.next_steps:
            steps.add_row("-", text(step))
        yield steps
    if view.gate and not view.leads_with_gate:
        yield Text()
        yield text(f"{view.gate}.")


def to_html(view: View, picture: str = "") -> str:
    """The view as an HTML fragment, with every text escaped. ``picture`` is HTML, and follows the verdict."""
    parts = [_banner(view), picture]
    if view.next_steps:
        steps = (re.sub("`([^`]+)`", r"<code>\1</code>", _html(step)) for step in view.next_steps)
        parts.append(f'<h2>{NEXT_STEPS}</h2><ul class="steps">{_items(steps)}</ul>')
    if view.definitions:
        terms = _items(map(_html, view.definitions))
        parts.append(f'<h2>What the terms mean</h2><ul class="definitions">{terms}</ul>')
    if view.sections and (view.next_steps or picture):
        parts.append("<h2>In detail</h2>")
    for section in filter(None, view.sections):
        if isinstance(section, str):
            parts.append(f"<p>{_html(section)}</p>")
        elif isinstance(section, Listing):
            parts.append(f"<pre>{_html(section.text)}</pre>")
        else:
            parts.append(_table(section))
    # The classes keep Jupyter from typesetting users' dollar signs as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(filter(None, parts)) + "</div>"


def _html(cell: object) -> str:
    pieces = _pieces(cell)
    if not isinstance(cell, Highlighted):
        return escape(in_written_order(pieces[0][0]))
    if not any(has_right_to_left(piece) for piece, _ in pieces):
        return "".join(
            f"<mark>{escape(piece)}</mark>" if marked else escape(piece) for piece, marked in pieces
        )
    # A user's sentence keeps its own direction, and only the edits in it read from left to right.
    edit = '<mark dir="ltr">{}</mark>'.format
    shown = (edit(escape(in_written_order(piece))) if marked else escape(piece) for piece, marked in pieces)
    return f"<bdi>{''.join(shown)}</bdi>"


def _items(items: Iterable[str]) -> str:
    return "".join(f"<li>{item}</li>" for item in items)


def _banner(view: View) -> str:
    if view.gate is None:
        return f'<div class="headline"><p><strong>{_html(view.headline)}</strong></p></div>'
    verdict = view.gate.verdict
    word = f'<strong class="verdict">{_SYMBOLS[verdict]} {verdict.title()}:</strong>'
    if view.leads_with_gate:
        lines = f"<p>{word} {_html(view.headline.partition(': ')[2])}</p>"
    else:
        lines = f'<p>{word} {_html(view.gate.reason)}</p><p class="finding">{_html(view.headline)}</p>'
    return f'<div class="headline {verdict}">{lines}</div>'


def _table(table: ReportTable) -> str:
    """A long table is folded away. On a phone, a wide one scrolls, and one of sentences is stacked."""

    def length(content: object) -> int:
        return sum(len(piece) for piece, _ in _pieces(content))

    def cell(column: str, content: object) -> str:
        look = "white-space:nowrap" if length(content) <= _LONGEST_UNBROKEN_CELL else "min-width:14em"
        heading = f' data-column="{_html(column)}"' * is_stacked
        return f'<td style="text-align:left;{look}"{heading}>{_html(content)}</td>'

    is_stacked = len(table.columns) > 2 and any(
        length(content) > _LONGEST_PHRASE for row in table.rows for content in row
    )
    head = "".join(f'<th style="text-align:left">{_html(column)}</th>' for column in table.columns)
    body = "".join(f"<tr>{''.join(map(cell, table.columns, row))}</tr>" for row in table.rows)
    kind = ' class="sentences"' * is_stacked
    grid = f'<div style="overflow-x:auto"><table{kind}><thead><tr>{head}</tr></thead>{body}</table></div>'
    if len(table.rows) <= _MOST_UNFOLDED_ROWS:
        return f'<p class="caption"><em>{_html(table.title)}</em></p>' * bool(table.title) + grid
    title = table.title or f"Table: {', '.join(filter(None, table.columns))}"
    title += f" ({len(table.rows):,} rows)" * (not title.endswith(")"))
    return f"<details><summary>{_html(title)}</summary>{grid}</details>"
