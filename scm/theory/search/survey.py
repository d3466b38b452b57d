"""Every statement, checked on the built-in models and on seeded random ones."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from cfinv.errors import option, worded
from cfinv.progress import progress
from cfinv.report.plotting import BLUE, GREY, ORANGE, RED, SKY, Figure
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from scm.examples.catalogue import example, example_names
from scm.io.display import stacked_bars
from scm.theory import advice
from scm.theory.problem import Problem
from scm.theory.search.coverage import SHAPES, shapes_of
from scm.theory.search.generation import (
    check_searchable,
    design_for,
    designs_for,
    random_candidate,
    unusual,
    widened,
)
from scm.theory.sources import StatementSource, read_request
from scm.theory.statements import THEOREMS, Statement, Verdict, forms
from scm.theory.summaries import FEWEST_TESTS, GatedUnderLoss, statements_gate
from scm.theory.wording import glossary, sentences

_PRINTED = "refuted as printed"
_HEADLINES = {
    Verdict.REFUTED: "Some model refutes {}.",
    _PRINTED: "Some model refutes {} as printed in the paper.",
    Verdict.UNDECIDED: "On some models {} could not be decided.",
    Verdict.VERIFIED: "No model broke {}, as stated below. That does not show that none can.",
    Verdict.TRIVIAL: "{} held only where training was the one compatible domain.",
    Verdict.NOT_APPLICABLE: "No model put {} to the test.",
}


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
        meaning: The statement as a sentence.
        undecided: How many of the models that met its hypotheses could not be judged.
    """

    tried: int
    met: int
    trivial: int
    refuted: int
    verdict: Verdict
    counterexample: str | None
    witness: str | None
    meaning: str
    undecided: int

    @property
    def tested(self) -> int:
        """How many models put the statement to the test."""
        return self.met - self.trivial - self.undecided


@dataclass(frozen=True)
class Survey(GatedUnderLoss):
    """Each statement on many models. "Verified" means no exception among them, and is not a proof.

    The gate fails if one of the ``claims`` is refuted, and is inconclusive if no model put one to the test,
    or if fewer than 11 put a conjecture to the test.

    Attributes:
        statements: The counts for each statement, and for its printed form where that differs.
        built_in: The number of built-in models.
        random: The number of random ones.
        seed: Their seed.
        loss: "squared" or "cross-entropy".
        claims: The conjectures, and the repaired theorems that the chosen family does not rule out.
        shapes: How many of the models have each shape.
    """

    statements: dict[str, StatementCounts]
    built_in: int
    random: int
    seed: int
    loss: str
    claims: list[str] = field(repr=False)
    shapes: dict[str, int]

    @property
    def gate(self) -> Gate:
        verdicts = {name: self.statements[name].verdict for name in self.claims}
        gate = statements_gate(verdicts, self.claims, Verdict.VERIFIED)
        doubts = (
            f"only {tests} models put {name} to the test, and a pass needs {FEWEST_TESTS}; "
            f"raise {option('models')}"
            for name in self.claims
            if name not in THEOREMS and 0 < (tests := self.statements[name].tested) < FEWEST_TESTS
        )
        return Gate.worst([gate, *(Gate(GateVerdict.INCONCLUSIVE, doubt) for doubt in doubts)])

    def view(self) -> View:
        rows = [
            (name, c.tried, c.met, c.trivial, c.refuted, c.verdict, c.counterexample or "")
            for name, c in self.statements.items()
        ]
        counts = ["Tried", "Met hypotheses", "Trivial", "Broke it"]
        table = ReportTable(
            "Models by statement", ["Statement", *counts, "Verdict", "First counterexample"], rows
        )
        prove, show = (
            worded("scm.prove", "cfinv verify --symbolic"),
            worded("scm.verify", "cfinv verify NAME"),
        )
        note = (
            f"{self.built_in} built-in and {self.random} random models (seed {self.seed}), {self.loss} loss. "
            "A number alone is the repaired statement, where the printed one differs."
        )
        verdicts = {name: counts.verdict for name, counts in self.statements.items()}
        printed = {
            name: _PRINTED for name in THEOREMS if verdicts.get(f"{name} as printed") is Verdict.REFUTED
        }
        claims = {
            name: found
            for name, found in verdicts.items()
            if name.removesuffix(" as printed") not in THEOREMS or name in THEOREMS
        }
        own = {name: found for name, found in claims.items() if name not in THEOREMS}
        groups: list[Mapping[str, str]] = [own] if own else [printed, claims]
        headline = " ".join(sentences(group, _HEADLINES) for group in groups).strip()
        meanings = [(name, self.statements[name].meaning) for name in claims]
        covered = ", ".join(f"{count:,} with {SHAPES[name]}" for name, count in self.shapes.items())
        claimed = ReportTable("What each statement claims", ["Statement", "What it claims"], meanings)
        step = (
            f"These are examples, and no proof. `{prove}` gives proofs, and `{show}` shows a built-in "
            f"counterexample."
        )
        counted = (
            "Verified means that no model was an exception. A trivial model has no compatible domain but its "
            "own."
        )
        if printed and not own:
            headline = headline.replace("as stated below", "with the false ones repaired")
        return View(
            headline,
            [table, claimed, note, f"The models include {covered}."],
            definitions=[counted, *glossary(f"{meanings} repaired")],
            next_steps=advice.next_steps(self.verdict, step),
            gate=self.gate,
        )

    def plot(self) -> Figure:
        counts = self.statements.values()
        parts = {
            "Verified": [c.met - c.trivial - c.refuted - c.undecided for c in counts],
            "Trivial": [c.trivial for c in counts],
            "Refuted": [c.refuted for c in counts],
            "Undecided": [c.undecided for c in counts],
            "A hypothesis fails": [c.tried - c.met for c in counts],
        }
        colours = BLUE, SKY, RED, ORANGE, GREY + "33"
        return stacked_bars(self.statements, parts, colours, xlabel="Models", title="Verdicts by statement")


def survey(
    *,
    models: int = 330,
    seed: int = 0,
    family: str | None = None,
    loss: str | None = None,
    conjectures: Iterable[StatementSource] = (),
) -> Survey:
    """Check each theorem, and any conjectures, on the built-in models and on random ones.

    Args:
        models: How many random models. They take turns at meeting each statement's hypotheses, and
            conjectures get every second turn.
        seed: Their seed.
        family: Use only this family of target domains, "selection" or "confounding".
        loss: "squared" or "cross-entropy". The default is the conjectures' own, and otherwise "squared".
        conjectures: Further statements: text such as "anti-causal => independent(M, Z | Y)", files, or names.

    Returns:
        For each statement, how many models met its hypotheses and how many broke it.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2, 4.2 and 4.4.
    """
    request = read_request(conjectures, loss=loss, family=family)
    claims, loss = request.statements, request.loss
    for conjecture in request.conjectures:
        check_searchable(conjecture)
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
            turn, is_own = divmod(index, 2) if request.conjectures else (index, 0)
            group = request.conjectures if is_own else statements
            design = widened(design_for(group[turn % len(group)], choose), choose)
            design = unusual(design, choose) if is_own and choose(4) == 3 else design
            candidate = random_candidate(design.with_family(family), choose)
            yield f"random model {index + 1}", Problem(candidate.model(), family=candidate.family, loss=loss)

    counts: dict[str, Counter[Verdict]] = {statement.name: Counter() for statement in statements}
    first: dict[str, tuple[str, str]] = {}
    shapes = Counter(dict.fromkeys(SHAPES, 0))
    for name, problem in problems():
        shapes.update(shapes_of(problem))
        for statement in statements:
            judgement = statement.judge(problem)
            counts[statement.name][judgement.verdict] += 1
            if judgement.verdict is Verdict.REFUTED:
                first.setdefault(statement.name, (name, str(judgement.witness)))
    totals = {each.name: _totals(each, counts[each.name], *first.get(each.name, ())) for each in statements}
    in_scope = [claim.name for claim in claims if claim.name not in THEOREMS or _allows(claim, family)]
    return Survey(totals, len(built_in), models, seed, loss, in_scope, dict(shapes))


def _allows(statement: Statement, family: str | None) -> bool:
    return family is None or any(design.family in (None, family) for design in designs_for(statement))


def _totals(
    statement: Statement, count: Counter[Verdict], model: str | None = None, witness: str | None = None
) -> StatementCounts:
    decisive = (Verdict.REFUTED, Verdict.UNDECIDED, Verdict.VERIFIED, Verdict.TRIVIAL)
    verdict = next((verdict for verdict in decisive if count[verdict]), Verdict.NOT_APPLICABLE)
    tried, met = count.total(), count.total() - count[Verdict.NOT_APPLICABLE]
    return StatementCounts(
        tried,
        met,
        count[Verdict.TRIVIAL],
        count[Verdict.REFUTED],
        verdict,
        model,
        witness,
        statement.meaning,
        count[Verdict.UNDECIDED],
    )
