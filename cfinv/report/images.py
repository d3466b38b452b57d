"""Figures for a page: as SVG whose text the browser draws, and rearranged for a narrow screen."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from cfinv.report.fonts import NO_FONT

_NARROW_INCHES = 4.6
_LETTERS_ACROSS = 54  # of ten points, in that width
_NOT_XML = re.compile("[\ufffe\uffff]")


@contextmanager
def _any_letters() -> Iterator[None]:
    """That no font here has a letter is no concern, since the reader's browser draws it."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", f"Glyph .* missing from|Matplotlib currently does not support|{NO_FONT}"
        )
        yield


def to_svg(figure: Figure) -> str:
    """The figure with its text left as text, so that a browser finds a font for any script."""
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cfinv"}), _any_letters():
        figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    return _NOT_XML.sub("\ufffd", image.getvalue())


def description(figure: Figure) -> str:
    """The figure's label or titles, or else its axes' labels, for a reader who cannot see it."""
    if label := figure.get_label():
        return str(label)
    titles = [figure.get_suptitle()] if figure.get_suptitle() else [axes.get_title() for axes in figure.axes]
    labels = [label for axes in figure.axes for label in (axes.get_ylabel(), axes.get_xlabel())]
    words = filter(None, titles if any(titles) else labels)
    return " ".join("; ".join(dict.fromkeys(words)).replace(r"\$", "$").split()) or "Figure"


def stack(figure: Figure) -> bool:
    """Puts the panels under one another at a phone's width. A graph or an image stays, and gives False."""
    panels = figure.axes
    if figure.subfigs or not all(axes.axison for axes in panels):
        return False
    with _any_letters():
        figure.draw_without_rendering()
    heights = [axes.get_position().height * figure.get_figheight() for axes in panels]
    grid = figure.add_gridspec(len(panels), 1, height_ratios=heights)
    figure.set_layout_engine("constrained", h_pad=0.08)
    added_lines = sum(_wrap(text, _LETTERS_ACROSS) for text in figure.texts)
    for row, axes in enumerate(panels):
        axes.set_subplotspec(grid[row])
        axes.tick_params(labelleft=True, labelbottom=True)
        axes.tick_params("y", labelsize="small")
        ticks = [line for label in axes.get_yticklabels() for line in label.get_text().split("\n")]
        room = _LETTERS_ACROSS - 4 - round(0.85 * max(map(len, ticks), default=0))
        added_lines += _wrap(axes.title, room) + _wrap(axes.xaxis.label, room)
    # A legend's own keys would lose the marks of error bars.
    drawn: dict[str, Any] = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for legend in list(figure.legends):
        labels = [text.get_text() for text in legend.get_texts()]
        columns = max(_LETTERS_ACROSS // (8 + max(map(len, labels))), 1)
        keys: list[Any] = legend.legend_handles
        legend.remove()
        title = legend.get_title()
        added_lines += _wrap(title, _LETTERS_ACROSS) + math.ceil(1.2 * len(labels) / columns)
        figure.legend(
            [drawn.get(label, key) for label, key in zip(labels, keys, strict=True)],
            [textwrap.fill(label, _LETTERS_ACROSS - 8) for label in labels],
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            title=title.get_text() or None,
            title_fontsize=title.get_fontsize(),
        )
    margins = len(panels) + 0.3 * len(figure.texts) + 0.19 * added_lines
    figure.set_size_inches(_NARROW_INCHES, sum(heights) + margins)
    return True


def _wrap(text: Text, letters: int) -> int:
    """Breaks the text into lines, and counts those after the first."""
    width = max(round(10 * letters / float(text.get_fontsize())), 12)
    text.set_text(textwrap.fill(text.get_text(), width))
    return text.get_text().count("\n")
