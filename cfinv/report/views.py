"""What a result says, described once and rendered for a terminal or as HTML. All text stays text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_DENOMINATOR = 10**12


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
    """A verdict, then paragraphs and tables in reading order."""

    headline: str
    sections: Sequence[str | ReportTable | Listing] = ()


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

    return View(
        view.headline, [plain(each) if isinstance(each, ReportTable) else each for each in view.sections]
    )


def to_terminal(view: View) -> Iterator["RenderableType"]:
    """The view as rich renderables."""
    import rich.box
    import rich.table
    from rich.text import Text

    def text(cell: object) -> "Text":
        return Text.assemble(*((piece, "reverse" if marked else "") for piece, marked in _pieces(cell)))

    yield Text(show(view.headline), style="bold")
    for section in view.sections:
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


def to_html(view: View) -> str:
    """The view as an HTML fragment, with every text escaped."""

    def text(cell: object) -> str:
        return "".join(
            f"<mark>{escape(piece)}</mark>" if marked else escape(piece) for piece, marked in _pieces(cell)
        )

    def row(cells: Sequence[object], tag: str) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{text(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>"

    parts = [f'<p class="headline"><strong>{text(view.headline)}</strong></p>']
    for section in view.sections:
        if isinstance(section, str):
            parts.append(f"<p>{text(section)}</p>")
        elif isinstance(section, Listing):
            parts.append(f"<pre>{text(section.text)}</pre>")
        else:
            caption = f"<caption>{text(section.title)}</caption>" if section.title else ""
            body = "".join(row(cells, "td") for cells in section.rows)
            parts.append(f"<table>{caption}<thead>{row(section.columns, 'th')}</thead>{body}</table>")
    # The classes keep Jupyter from typesetting users' dollar signs as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"
