"""Why each hypothesis is there: a search for a counterexample with each dropped in turn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cfinv.progress import progress
from cfinv.report.plotting import BLUE, RED, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from scm.io.model_files import to_document
from scm.model import SCM
from scm.theory.search.falsification import Falsification, falsify
from scm.theory.statements import THEOREMS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Ablation(Result):
    """One search for each hypothesis of each statement."""

    searches: list[Falsification]

    @property
    def basis(self) -> Basis:
        return self.searches[0].basis

    @property
    def found(self) -> bool:
        return any(search.found for search in self.searches)

    def to_dict(self) -> dict[str, Any]:
        return {
            "found": self.found,
            "tried": sum(search.tried for search in self.searches),
        } | super().to_dict()

    def view(self) -> View:
        rows = [
            (
                *search.statement.split(" without "),
                _one_line(search.model, search.family) if search.model else "none found",
                search.witness or f"{search.tried:,} tried, {search.met:,} met the other hypotheses",
            )
            for search in self.searches
        ]
        found = sum(search.found for search in self.searches)
        table = ReportTable("", ["Statement", "Dropped", "Counterexample", "Witness"], rows)
        first = self.searches[0]
        note = f'Seed {first.seed}, {first.loss} loss. "None found" proves nothing.'
        stopped = " Some searches were cut short." * any(search.stopped for search in self.searches)
        return View(
            f"{found} of {len(rows)} hypotheses have a counterexample when dropped.", [table, note + stopped]
        )

    def plot(self) -> "Figure":
        figure, axes = subplots(size=(8, 1.4 + 0.27 * len(self.searches)))
        for found, colour, label in ((True, RED, "Counterexample found"), (False, BLUE, "None found")):
            counts = [search.met * (search.found == found) for search in self.searches]
            axes.barh(
                [plain(search.statement) for search in self.searches], counts, color=colour, label=label
            )
        axes.invert_yaxis()
        axes.set(
            xscale="symlog", xlabel="Models that met the other hypotheses", title="Dropping each hypothesis"
        )
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return figure


def _one_line(model: SCM, family: str | None) -> str:
    document = to_document(model)
    roles = document["roles"]
    parts = [f"{name} ~ ({', '.join(law)})" for name, law in document["noise"].items()]
    parts += [f"{name} = {equation}" for name, equation in document["equations"].items()]
    parts.append(f"X = ({', '.join(roles['x'])})")
    parts += [f"selection {roles['selection']}".replace("'", "")] if "selection" in roles else []
    return "; ".join(parts + [f"targets move {roles.get('confounder')}"] * (family == "confounding"))


def ablate(*, as_printed: bool = False, **search: Any) -> Ablation:
    """Drop each hypothesis of each theorem in turn. The other arguments are those of ``falsify``."""
    theorems = [theorem.as_printed() if as_printed else theorem for theorem in THEOREMS.values()]
    cases = [(theorem, hypothesis.name) for theorem in theorems for hypothesis in theorem.hypotheses]
    searches = []
    for theorem, name in progress(cases, "Dropping hypotheses"):
        searches.append(falsify(theorem, drop=[name], **search))
        if searches[-1].stopped == "interrupt":
            break
    return Ablation(searches)
