"""Every statement, checked on the built-in models and on seeded random ones."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cfinv.progress import progress
from cfinv.report.plotting import BLUE, GREY, RED, SKY, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from scm.examples.catalogue import example, example_names
from scm.theory.problem import Problem
from scm.theory.search.generation import design_for, random_candidate
from scm.theory.statements import Statement, Verdict, forms, with_conjectures

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class StatementCounts:
    """``met`` counts the models that met the hypotheses; ``trivial`` and ``refuted`` are among them."""

    tried: int
    met: int
    trivial: int
    refuted: int
    verdict: Verdict
    counterexample: str | None
    witness: str | None


@dataclass(frozen=True)
class Survey(Result):
    """A verdict of "verified" means no exception among the models tried. It is not a proof."""

    statements: dict[str, StatementCounts]
    built_in: int
    random: int
    seed: int
    loss: str

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if self.loss == "squared" else Basis.CERTIFIED

    @property
    def refuted(self) -> bool:
        """Whether a repaired statement or a conjecture is refuted."""
        return any(
            tally.refuted and not name.endswith(" as printed") for name, tally in self.statements.items()
        )

    def view(self) -> View:
        by_verdict = {
            verdict: [name for name, t in self.statements.items() if t.verdict is verdict]
            for verdict in Verdict
        }
        headline = " ".join(
            f"{verdict.capitalize()}: {', '.join(names)}." for verdict, names in by_verdict.items() if names
        )
        rows = [
            (
                name,
                tally.tried,
                tally.met,
                tally.trivial,
                tally.refuted,
                tally.verdict,
                tally.counterexample or "",
            )
            for name, tally in self.statements.items()
        ]
        columns = [
            "Statement",
            "Tried",
            "Met hypotheses",
            "Trivial",
            "Broke it",
            "Verdict",
            "First counterexample",
        ]
        note = (
            f"{self.built_in} built-in and {self.random} random models (seed {self.seed}), "
            f"{self.loss} loss. A number "
            "alone is the repaired statement, where the printed one differs. A trivial model has no "
            "compatible domain "
            "but its own. Verified means no exception here; `cfinv verify --symbolic` gives proofs, and "
            "`cfinv verify NAME` shows a built-in counterexample."
        )
        return View(headline, [ReportTable("", columns, rows), note])

    def plot(self) -> "Figure":
        tallies = self.statements.values()
        parts = {
            "Verified": (BLUE, [t.met - t.trivial - t.refuted for t in tallies]),
            "Trivial": (SKY, [t.trivial for t in tallies]),
            "Refuted": (RED, [t.refuted for t in tallies]),
            "A hypothesis fails": (GREY + "33", [t.tried - t.met for t in tallies]),
        }
        figure, axes = subplots(size=(7, 1.4 + 0.3 * len(tallies)))
        left = [0] * len(tallies)
        for label, (colour, counts) in parts.items():
            axes.barh([plain(name) for name in self.statements], counts, left=left, color=colour, label=label)
            left = [a + b for a, b in zip(left, counts, strict=True)]
        axes.invert_yaxis()
        axes.set(xlabel="Models", title="Verdicts by statement")
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        return figure


def survey(
    *,
    models: int = 330,
    seed: int = 0,
    family: str | None = None,
    loss: str = "squared",
    conjectures: Iterable[Statement | str] = (),
) -> Survey:
    """Check each statement on the built-in models and on ``models`` random ones.

    The random ones take turns at meeting each statement's hypotheses. With ``family``, only that is used.
    """
    statements = forms(with_conjectures(conjectures))
    built_in = [
        (name, Problem(model, family=family, loss=loss))
        for name in example_names()
        if (roles := (model := example(name)).roles) and (family != "confounding" or roles.confounder)
    ]

    def problems() -> Iterator[tuple[str, Problem]]:
        yield from built_in
        choose = random.Random(seed).randrange
        for index in progress(range(models), "Checking random models"):
            design = design_for(statements[index % len(statements)], choose)
            candidate = random_candidate(design.with_family(family) if family else design, choose)
            yield f"random model {index + 1}", Problem(candidate.model(), family=candidate.family, loss=loss)

    counts: dict[str, Counter[Verdict]] = {statement.name: Counter() for statement in statements}
    first: dict[str, tuple[str | None, str | None]] = {}
    for name, problem in problems():
        for statement in statements:
            judgement = statement.judge(problem)
            counts[statement.name][judgement.verdict] += 1
            if judgement.verdict is Verdict.REFUTED:
                first.setdefault(statement.name, (name, str(judgement.witness)))
    tallies = {name: _tally(count, *first.get(name, (None, None))) for name, count in counts.items()}
    return Survey(tallies, len(built_in), models, seed, loss)


def _tally(count: Counter[Verdict], counterexample: str | None, witness: str | None) -> StatementCounts:
    decisive = (Verdict.REFUTED, Verdict.VERIFIED, Verdict.TRIVIAL)
    verdict = next((verdict for verdict in decisive if count[verdict]), Verdict.NOT_APPLICABLE)
    met = count.total() - count[Verdict.NOT_APPLICABLE]
    return StatementCounts(
        count.total(), met, count[Verdict.TRIVIAL], count[Verdict.REFUTED], verdict, counterexample, witness
    )
