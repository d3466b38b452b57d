"""What the prover found for each statement, and how that is reported."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from cfinv.errors import worded
from cfinv.gates import Gated
from cfinv.report.phrases import tool
from cfinv.report.plotting import BLUE, GREY, ORANGE, RED, Figure
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from scm.io.display import stacked_bars
from scm.model import SCM
from scm.theory import advice
from scm.theory.shape import Shape
from scm.theory.statements import THEOREMS
from scm.theory.summaries import statements_gate
from scm.theory.wording import glossary, sentences


class ProofStatus(StrEnum):
    """What symbolic arithmetic says of one statement on one shape, from the most decisive down.

    Attributes:
        REFUTED: It fails for almost all parameter values.
        UNDECIDED: A budget or a limit was reached, or the method does not cover it.
        PROVED: It holds for all strictly positive parameter values.
        NOT_APPLICABLE: A hypothesis fails for almost all parameter values.
    """

    REFUTED = "refuted"
    UNDECIDED = "undecided"
    PROVED = "proved"
    NOT_APPLICABLE = "not-applicable"


_HEADLINES: dict[str, str] = {
    ProofStatus.PROVED: "Proved for all positive probabilities, on the shapes of model below: {}.",
    ProofStatus.REFUTED: "For almost all probabilities, some shape refutes {}.",
    ProofStatus.UNDECIDED: "{} could not be decided.",
    ProofStatus.NOT_APPLICABLE: "No shape meets the hypotheses of {} for all probabilities.",
}
_FALSE_ELSEWHERE: dict[str, str] = {
    ProofStatus.PROVED: "{} holds on the shapes below, but is false: a search found a model that breaks it."
}
_LONGEST_REMAINDER = 200
CHANGES_AT_RATE = "changes at the rate"
_PRINTED = {"refuted": "For almost all probabilities, some shape refutes {} as printed in the paper."}


@dataclass(frozen=True)
class Proof:
    """One statement on one shape of model.

    Attributes:
        statement: The statement's name.
        shape: The laws that are free.
        family: The family of target domains, where the conclusion concerns one.
        status: The outcome.
        invariant: The maximal invariant of the shape.
        detail: Why it is not proved. If it is refuted, this names what ``remainder`` equals.
        remainder: The polynomial that should have been 0, factored, with long factors left out.
        exact_remainder: The whole of it, which ``expression`` converts.
    """

    statement: str
    shape: str
    family: str | None
    status: ProofStatus
    invariant: str = ""
    detail: str = ""
    remainder: str | None = None
    exact_remainder: Any = field(default=None, repr=False)

    def expression(self) -> Any:
        """The whole remainder as a factored sympy expression."""
        return None if self.exact_remainder is None else self.exact_remainder.to_sympy()


@dataclass(frozen=True)
class Proofs(Gated):
    """What has been proved for all parameter values, and for which shapes.

    The gate fails if one of the ``claims`` is refuted, on a shape or by one of the ``counterexamples``. It is
    inconclusive if one is undecided, if a conjecture is not proved, or if nothing is.

    Attributes:
        proofs: Each statement on each of its shapes.
        loss: "squared" or "cross-entropy".
        values: How many values the variables of a general shape have.
        claims: The names of the repaired theorems and the conjectures.
        model: The model whose equations were kept, if there is one.
        meanings: Each of the ``claims`` as a sentence.
        counterexamples: For each conjecture that is proved on the general shapes and yet is false, a model
            that breaks it. They come from a short search, so having none shows little.
    """

    proofs: list[Proof]
    loss: str
    values: int | None
    claims: list[str] = field(repr=False)
    model: SCM | None = field(repr=False)
    meanings: dict[str, str]
    counterexamples: dict[str, str]

    basis = Basis.EXACT

    def _status(self, name: str) -> ProofStatus:
        found = [proof.status for proof in self.proofs if proof.statement == name]
        return min(found, key=list(ProofStatus).index, default=ProofStatus.NOT_APPLICABLE)

    @property
    def gate(self) -> Gate:
        statuses = {name: self._status(name) for name in self.claims}
        statuses |= dict.fromkeys(self.counterexamples, ProofStatus.REFUTED)
        gate = statements_gate(statuses, statuses.keys() - THEOREMS.keys(), ProofStatus.PROVED)
        passed = gate.verdict is GateVerdict.PASSED
        return replace(gate, reason=f"{gate.reason} on the shapes shown") if passed else gate

    def _headline(self) -> str:
        """The user's conjectures if there are any, and otherwise the theorems."""
        statuses = {name: self._status(name) for name in self.claims}
        if own := {name: status for name, status in statuses.items() if name not in THEOREMS}:
            false = (sentences({name: own.pop(name)}, _FALSE_ELSEWHERE) for name in self.counterexamples)
            parts = [*false, sentences(own, _HEADLINES)]
            if self.model is None and ProofStatus.PROVED in own.values():
                parts.append("That is no proof for models of other shapes.")
        else:
            shown = {name: each for name, each in statuses.items() if each is not ProofStatus.NOT_APPLICABLE}
            printed = {name: self._status(f"{name} as printed") for name in THEOREMS}
            parts = [sentences(shown, _HEADLINES), sentences(printed, _PRINTED)]
        return " ".join(filter(None, parts)) or "No statement applies for all parameter values."

    def view(self) -> View:
        summary = self._headline()
        own = [p for p in self.proofs if p.statement in self.claims and p.statement not in THEOREMS]
        ordered = sorted(self.proofs, key=lambda proof: all(proof is not each for each in own))
        rows = [(p.statement, p.shape, p.family or "", p.invariant, p.status) for p in ordered]
        notes = [
            f"{p.statement}: {_detail(p)}."
            for p in own or self.proofs  # the theorems' long remainders would bury a conjecture's
            if p.detail
        ]
        notes += [
            f"A counterexample to {name}: {found}. Use {worded('scm.falsify', 'cfinv falsify')} to save one."
            for name, found in self.counterexamples.items()
        ]
        shapes = "The model's equations are kept, and so is each probability of 0."
        if values := self.values:
            shapes = (
                "In a shape, U is a confounder, W is an input that Z does not affect, A and B are inputs "
                "that it does, and s(Y, Z) is the chance that a unit is selected. Each distribution listed "
                f"is free. Variables have {values} values, and U has {values + 1}."
            )
        scope = (
            f"{shapes} Proved means: for all parameter values that make every other probability strictly "
            f"positive, with the maximal invariant M shown, for every compatible domain, under {self.loss} "
            "loss. A conjecture may still fail on other shapes. Theorem 4.4, an inequality, is not covered."
        )
        table = ReportTable("", ["Statement", "Shape", "Family", "M", "Result"], rows)
        if self.model and not (shape := Shape(self.model)).z_reaches_input():
            summary = f"{shape.vacuity()} {summary}"
        meanings = ReportTable("", ["Statement", "What it claims"], list(self.meanings.items()))
        terms = glossary(
            " ".join([*self.meanings.values(), "M repaired"]), self.model.roles if self.model else None
        )
        meaning = (
            "A shape is a graph with its equations, whose probabilities are left free. "
            "The family says how the compatible domains come about."
        )
        step = (
            f"A proof covers the shapes listed. To look for a counterexample among others, use "
            f"{tool('falsify')}."
        )
        return View(
            summary,
            [table, meanings, scope, *notes],
            definitions=[meaning, *terms],
            next_steps=advice.next_steps(self.verdict, step),
            gate=self.gate,
        )

    def plot(self) -> Figure:
        names = [proof.statement + (f", {proof.family}" if proof.family else "") for proof in self.proofs]
        shapes = Counter(zip(names, (proof.status for proof in self.proofs), strict=True))
        names = list(dict.fromkeys(names))
        parts = {status: [shapes[name, status] for name in names] for status in ProofStatus}
        colours = RED, ORANGE, BLUE, GREY + "33"
        figure = stacked_bars(names, parts, colours, xlabel="Shapes", title="For all parameter values")
        figure.axes[0].locator_params("x", integer=True)
        return figure


def _detail(proof: Proof) -> str:
    if proof.remainder is None:
        return proof.detail
    is_rate = proof.detail.endswith(CHANGES_AT_RATE)
    if len(proof.remainder) <= _LONGEST_REMAINDER:
        return f"{proof.detail}{' ' if is_rate else ' = '}{proof.remainder}, which is not 0"
    link = "of" if is_rate else "is"
    where = worded("the proof's `remainder`", "--json")
    return f"{proof.detail} {link} a long formula that is not 0, which {where} shows"
