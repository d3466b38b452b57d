"""Draw the figures that illustrate the manual's examples, into docs/figures/."""

from collections.abc import Mapping

from write_docs import DOCS

import estimators
import scm
from cfinv.report.plotting import Figure

EXAMPLES = DOCS.parent / "examples"


def save(figures: Mapping[str, Figure]) -> None:
    for name, figure in figures.items():
        figure.savefig(DOCS / "figures" / f"{name}.png", dpi=90)


def _posterior() -> Figure:
    types = dict.fromkeys(["never", "helped", "hurt", "always"], "1/4")
    equations = {"Y": "R == 'always' or R == ('helped' if X else 'hurt')"}
    model = scm.SCM({"X": ["1/2", "1/2"], "R": types}, equations)
    trial = {"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [600, 400, 300, 700]}
    bounds = {"pn": (3 / 7, 6 / 7), "ps": (0.5, 1), "pns": (0.3, 0.6)}
    return scm.learn(model, trial, count="n").causation("X", "Y").plot(bounds=bounds)


if __name__ == "__main__":
    audit = estimators.audit(
        EXAMPLES / "predictions.csv", "baseline", z="genre", y="liked", structure="anti-causal"
    )
    lawsuit = estimators.bounds(experimental=[[986, 14], [984, 16]], observational=[[972, 28], [998, 2]])
    simulation = estimators.simulate(methods=["none", "marginal", "conditional"])
    save({"audit": audit.plot(), "bounds": lawsuit.plot(), "simulator": simulation.plot()})
    save({"posterior": _posterior()})
