"""One self-contained HTML page for any result: the verdict, a picture, what to do next, then the detail."""

import base64
import platform
import shlex
import sys
from html import escape
from importlib.metadata import version

import jinja2
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import scm
from cfinv.report.images import description, stack, to_svg
from cfinv.report.results import Result
from cfinv.report.views import printable, to_html
from scm.io.drawing import plot_marked_graph

_LIBRARIES = ("cfinv", "numpy", "scipy", "torch")
_PIXELS_AN_INCH = 96
_LEAST_SCALE = 0.6  # smaller text cannot be read, so the figure scrolls instead


def page(result: Result) -> str:
    """The page for ``result``, with the causal graph of a model or of a structure."""
    plt.switch_backend("agg")
    figures = result.figures()
    model = getattr(result, "model", None)
    if graph := model if isinstance(model, scm.SCM) else getattr(result, "structure", None):
        place = 0 if getattr(result, "leads_with_graph", False) else len(figures)
        figures.insert(place, plot_marked_graph(graph, getattr(result, "marked_nodes", {})))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("cfinv_cli", "."), autoescape=True)
    view = result.view()
    return templates.get_template("report.html").render(
        title=view.headline,
        body=to_html(view, _picture(figures[0]) if figures else ""),
        basis=result.basis,
        further=[(description(figure), _picture(figure)) for figure in figures[1:]],
        command=printable(shlex.join(["cfinv", *sys.argv[1:]])),
        versions={"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
    )


def _picture(figure: Figure) -> str:
    """An image element, in which nothing that an SVG holds can run. Most have a narrow form too."""
    width, words, wide = round(figure.get_figwidth() * _PIXELS_AN_INCH), description(figure), _address(figure)
    narrow, least = "", round(_LEAST_SCALE * width)
    if stack(figure):
        narrow, least = f'<source media="(max-width: 40rem)" srcset="{_address(figure)}">', 0
    plt.close(figure)
    image = f'<img alt="{escape(words)}" style="min-width:{least}px" src="{wide}">'
    return f"<figure><picture>{narrow}{image}</picture></figure>"


def _address(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(to_svg(figure).encode()).decode()}"
