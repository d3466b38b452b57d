"""Labels in any script: letters that matplotlib's own font lacks come from the fonts that are installed."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

NO_FONT = "no installed font has some letters of this figure"


class AnyScriptFigure(Figure):
    """A figure that gives each text the fallback fonts that it needs, and leaves ``rcParams`` alone."""

    def draw(self, renderer: RendererBase) -> None:
        for axes in self.axes:  # ticks get their text only when asked for it
            axes.get_xticklabels()
            axes.get_yticklabels()
        undrawn: set[int] = set()
        for text in self.findobj(Text):
            if not text.get_text().isascii():
                own = _letters(font_manager.findfont(text.get_fontproperties()))
                lacking = sorted(set(map(ord, text.get_text().replace("\n", ""))) - own)
                fallbacks = filter(None, map(_family_with, lacking))
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
                undrawn.update(letter for letter in lacking if not _family_with(letter))
        if undrawn:
            warnings.warn(
                f"{NO_FONT}, such as {chr(max(undrawn))}. Install one, such as Noto Sans for that script, or "
                "write a page with a command's report option, whose letters the browser draws",
                stacklevel=1,
            )
        with warnings.catch_warnings() if undrawn else nullcontext():  # that block forgets earlier warnings
            if undrawn:
                warnings.filterwarnings("ignore", "Glyph .* missing from")
            super().draw(renderer)


@cache
def _letters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # a font that was removed, or that FreeType cannot scale
        return frozenset(FT2Font(path).get_charmap())
    return frozenset()


@cache
def _family_with(letter: int) -> str | None:
    return next((name for name, path in _families() if letter in _letters(path)), None)


def _families() -> Iterator[tuple[str, str]]:
    """Each upright font's family and file, the sans-serif ones first."""
    fonts = sorted(_installed(), key=lambda font: ("Sans" not in font.name, font.name))
    for font in fonts:
        # Last Resort has a box for every letter.
        if font.style == "normal" and font.weight in (400, 500) and "Last Resort" not in font.name:
            yield font.name, font.fname


@cache
def _installed() -> list[font_manager.FontEntry]:
    """Matplotlib lists the fonts once, so it misses one that was installed since for this very purpose."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    return manager.ttflist
