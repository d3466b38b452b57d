"""Every statement, checked on the built-in models and on seeded random ones."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cfinv.errors import worded
from cfinv.gates import Gate
from cfinv.progress import progress
from cfinv.report.plotting import BLUE, GREY, RED, SKY, Figure
from cfinv.report.views import ReportTable, View
from scm.examples.catalogue import example, example_names
from scm.io.display import stacked_bars
from scm.theory.problem import Problem
from scm.theory.search.generation import design_for, designs_for, random_candidate
from scm.theory.statements import THEOREMS, Statement, Verdict, forms, with_conjectures
from scm.theory.summaries import GatedUnderLoss, headline, statements_gate


@dataclass(frozen=True)
class StatementCounts:
    """One statement on many models.

    Attributes:
        tried: How many models it was checked on.
        met: How many of them met its hypotheses.
        trivial: How many of those had no compatible domain but their own.
        refuted: How many of those broke its conclusion.
        verdict: The most decisive verdict of any model.
        counterexample: The name of the first model that refuted it.
        witness: Why its conclusion fails there.
    """

    tried: int
    met: int
    trivial: int
    refuted: int
    verdict: Verdict
    counterexample: str | None
    witness: str | None


@dataclass(frozen=True)
class Survey(GatedUnderLoss):
    """Each statement on many models. "Verified" means no exception among them, and is not a proof.

    The gate fails if one of the ``claims`` is refuted, and is inconclusive if no model put one to the test.

    Attributes:
        statements: The counts for each statement, and for its printed form where that differs.
        built_in: The number of built-in models.
        random: The number of random ones.
        seed: Their seed.
        loss: "squared" or "cross-entropy".
        claims: The conjectures, and the repaired theorems that the chosen family does not rule out.
    """

    statements: dict[str, StatementCounts]
    built_in: int
    random: int
    seed: int
    loss: str
    claims: list[str] = field(repr=False)

    @property
    def gate(self) -> Gate:
        verdicts = {name: self.statements[name].verdict for name in self.claims}
        return statements_gate(verdicts, self.claims, Verdict.VERIFIED)

    def view(self) -> View:
        rows = [
            (name, c.tried, c.met, c.trivial, c.refuted, c.verdict, c.counterexample or "")
            for name, c in self.statements.items()
        ]
        counts = ["Tried", "Met hypotheses", "Trivial", "Broke it"]
        table = ReportTable("", ["Statement", *counts, "Verdict", "First counterexample"], rows)
        prove, show = (
            worded("scm.prove", "cfinv verify --symbolic"),
            worded("scm.verify", "cfinv verify NAME"),
        )
        note = (
            f"{self.built_in} built-in and {self.random} random models (seed {self.seed}), {self.loss} loss. "
            "A number alone is the repaired statement, where the printed one differs. A trivial model has no "
            f"compatible domain but its own. Verified means no exception here; `{prove}` gives proofs, and "
            f"`{show}` shows a built-in counterexample."
        )
        verdicts = {name: counts.verdict for name, counts in self.statements.items()}
        return View(headline(verdicts, Verdict), [table, note, f"{self.gate}."])

    def plot(self) -> Figure:
        counts = self.statements.values()
        parts = {
            "Verified": [c.met - c.trivial - c.refuted for c in counts],
            "Trivial": [c.trivial for c in counts],
            "Refuted": [c.refuted for c in counts],
            "A hypothesis fails": [c.tried - c.met for c in counts],
        }
        colours = BLUE, SKY, RED, GREY + "33"
        return stacked_bars(self.statements, parts, colours, xlabel="Models", title="Verdicts by statement")


def survey(
    *,
    models: int = 330,
    seed: int = 0,
    family: str | None = None,
    loss: str = "squared",
    conjectures: Iterable[Statement | str] = (),
) -> Survey:
    """Check each theorem, and any conjectures, on the built-in models and on random ones.

    Args:
        models: How many random models. They take turns at meeting each statement's hypotheses.
        seed: Their seed.
        family: Use only this family of target domains, "selection" or "confounding".
        loss: "squared" or "cross-entropy".
        conjectures: Further statements, or text such as "anti-causal => marginal-signature".

    Returns:
        For each statement, how many models met its hypotheses and how many broke it.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2, 4.2 and 4.4.
    """
    claims = with_conjectures(conjectures)
    statements = forms(claims)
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
            candidate = random_candidate(design.with_family(family), choose)
            yield f"random model {index + 1}", Problem(candidate.model(), family=candidate.family, loss=loss)

    counts: dict[str, Counter[Verdict]] = {statement.name: Counter() for statement in statements}
    first: dict[str, tuple[str, str]] = {}
    for name, problem in problems():
        for statement in statements:
            judgement = statement.judge(problem)
            counts[statement.name][judgement.verdict] += 1
            if judgement.verdict is Verdict.REFUTED:
                first.setdefault(statement.name, (name, str(judgement.witness)))
    totals = {name: _totals(count, *first.get(name, ())) for name, count in counts.items()}
    in_scope = [claim.name for claim in claims if claim.name not in THEOREMS or _allows(claim, family)]
    return Survey(totals, len(built_in), models, seed, loss, in_scope)


def _allows(statement: Statement, family: str | None) -> bool:
    return family is None or any(design.family in (None, family) for design in designs_for(statement))


def _totals(count: Counter[Verdict], model: str | None = None, witness: str | None = None) -> StatementCounts:
    decisive = (Verdict.REFUTED, Verdict.VERIFIED, Verdict.TRIVIAL)
    verdict = next((verdict for verdict in decisive if count[verdict]), Verdict.NOT_APPLICABLE)
    tried, met = count.total(), count.total() - count[Verdict.NOT_APPLICABLE]
    return StatementCounts(
        tried, met, count[Verdict.TRIVIAL], count[Verdict.REFUTED], verdict, model, witness
    )
