"""One self-contained HTML page for any result: the verdict first, then figures and how to repeat it."""

import base64
import io
import platform
import shlex
import sys
from importlib.metadata import version

import jinja2
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import scm
from cfinv.report.results import Result
from cfinv.report.views import to_html

_LIBRARIES = ("cfinv", "numpy", "scipy", "torch")


def page(result: Result) -> str:
    """The page for ``result``, with the causal graph of a model or of a structure."""
    plt.switch_backend("agg")
    figures = result.figures()
    model = getattr(result, "model", None)
    if graph := model if isinstance(model, scm.SCM) else getattr(result, "structure", None):
        figures.append(scm.plot_graph(graph))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("cfinv_cli", "."), autoescape=True)
    view = result.view()
    return templates.get_template("report.html").render(
        title=view.headline,
        body=to_html(view),
        basis=result.basis,
        figures=[_embedded(figure) for figure in figures],
        command=shlex.join(["cfinv", *sys.argv[1:]]),
        versions={"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
    )


def _embedded(figure: Figure) -> dict[str, object]:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    plt.close(figure)
    return {
        "png": base64.b64encode(image.getvalue()).decode(),
        "width": round(figure.get_figwidth() * 96),
        "title": figure.get_suptitle() or "; ".join(filter(None, (axes.get_title() for axes in figure.axes))),
    }
