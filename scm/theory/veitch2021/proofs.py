"""Proofs for all parameter values of a model shape, as identities between rational functions.

Every denominator in a proof is a probability, so it is positive wherever the parameters are.
"""

import functools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from cfinv.errors import CfinvError, LimitError, unknown, worded
from cfinv.gates import Gated
from cfinv.progress import progress
from cfinv.report.phrases import tool
from cfinv.report.plotting import BLUE, GREY, ORANGE, RED, Figure
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from scm.exact.rational_functions import budget
from scm.examples.catalogue import ModelSource, file_or_example
from scm.examples.paper_graphs import GRAPHS
from scm.io.display import stacked_bars
from scm.model import SCM
from scm.theory import advice, conditions
from scm.theory.conjectures.formulas import Unanswered, WrittenCondition, within
from scm.theory.families import FAMILIES
from scm.theory.laws import Witness
from scm.theory.problem import Problem
from scm.theory.search.falsification import search_for
from scm.theory.search.generation import check_searchable, designs_for
from scm.theory.search.results import one_line
from scm.theory.shape import Shape
from scm.theory.sources import StatementSource, read_request
from scm.theory.statements import THEOREMS, Statement, forms
from scm.theory.summaries import statements_gate
from scm.theory.veitch2021.general_models import freed, general_model
from scm.theory.verification import check_variables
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
_MODELS_TO_CROSS_CHECK = 300
_LONGEST_REMAINDER = 200
_RATE = "changes at the rate"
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
    if len(proof.remainder) <= _LONGEST_REMAINDER:
        return (
            f"{proof.detail}{' ' if proof.detail.endswith(_RATE) else ' = '}{proof.remainder}, which is not 0"
        )
    link = "of" if proof.detail.endswith(_RATE) else "is"
    where = worded("the proof's `remainder`", "--json")
    return f"{proof.detail} {link} a long formula that is not 0, which {where} shows"


def prove(
    model: ModelSource | None = None,
    *,
    values: int | None = None,
    family: str | None = None,
    loss: str | None = None,
    conjectures: Iterable[StatementSource] = (),
    seconds: float = 120.0,
) -> Proofs:
    """Prove or refute Theorems 3.2 and 4.2, and any conjectures, as polynomial identities in the parameters.

    Args:
        model: A model, its file or a built-in one's name. It keeps its equations, and its probabilities
            become symbols. With none, each statement gets the general model of its hypotheses.
        values: How many values each variable of a general model has: 2, the default, to 4.
        family: Use only this family of target domains, "selection" or "confounding".
        loss: "squared" or "cross-entropy". The default is the conjectures' own, and otherwise "squared".
        conjectures: Further statements: text such as "anti-causal => independent(M, Z | Y)", files, or names.
            One whose conclusion is not an identity is undecided. One that the general shapes prove is also
            tried on 300 random models, and a counterexample among them refutes it.
        seconds: The time budget. What it, or Ctrl-C, cuts off is undecided.

    Returns:
        The outcome for each statement on each of its shapes.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2 and 4.2.
    """
    if family not in (None, *FAMILIES):
        raise unknown("family", family, FAMILIES)
    if model is not None and values is not None:
        raise CfinvError("the number of values applies to the general shapes, not to a given model")
    if model is None and not 2 <= (values := values or 2) <= 4:
        raise LimitError(f"the general shapes have 2 to 4 values, not {values}")
    request = read_request(conjectures, loss=loss, family=family, model=model)
    loss, family = request.loss, request.family
    claims = [statement for statement in request.statements if statement.name != "4.4"]
    statements = forms(claims)
    if model is None:
        cases = list(_general_cases(statements, values or 2, family, loss))
    else:
        problem = Problem(freed(model := file_or_example(model)), family=family, loss=loss)
        check_variables(request.conjectures, problem)
        cases = [(statement, problem, "the model's equations") for statement in statements]
    proofs, stopped = [], ""
    with budget(deadline := time.monotonic() + seconds):
        for statement, problem, shape in progress(cases, "Proving"):
            kind = problem.family_kind if statement.conclusion is conditions.transfers else None
            proof = Proof(statement.name, shape, kind, ProofStatus.UNDECIDED, detail=stopped)
            try:
                proofs.append(proof if stopped else _decide(statement, problem, proof))
            except LimitError as error:
                proofs.append(replace(proof, detail=str(error)))
            except (TimeoutError, KeyboardInterrupt) as error:
                stopped = "the time ran out" if isinstance(error, TimeoutError) else "interrupted"
                proofs.append(replace(proof, detail=stopped))
    meanings = {claim.name: claim.meaning for claim in claims}
    result = Proofs(proofs, loss, values, list(meanings), model, meanings, {})
    if model is not None or stopped:
        return result
    proved = [each for each in request.conjectures if result._status(each.name) is ProofStatus.PROVED]
    return replace(result, counterexamples=dict(_counterexamples(proved, family, loss, deadline)))


def _counterexamples(
    conjectures: list[Statement], family: str | None, loss: str, deadline: float
) -> Iterator[tuple[str, str]]:
    """The general shapes are narrower than most hypotheses, so what they prove may still be false."""
    for each in conjectures:
        claim = Statement(each.name, each.hypotheses, each.conclusion, family=family)
        try:
            check_searchable(claim)
        except CfinvError:  # it names the general model's own noise
            continue
        search = search_for(claim, loss, _MODELS_TO_CROSS_CHECK, deadline - time.monotonic(), 0)
        if search.model is not None:
            yield claim.name, f"{one_line(search.model, search.family)}. In it, {search.witness}"


def _general_cases(
    statements: list[Statement], values: int, family: str | None, loss: str
) -> Iterator[tuple[Statement, Problem, str]]:
    build = functools.cache(general_model)
    for statement in statements:
        for design in designs_for(statement):
            for graph in [design.graph] if design.graph else GRAPHS:
                model, description = build(replace(design, graph=graph, family=None), values, loss)
                possible = FAMILIES if model.required_roles().confounder else FAMILIES[:1]
                kinds = [design.family] if design.family else list(possible)
                if statement.conclusion is conditions.transfers:
                    kinds = [kind for kind in kinds if family in (None, kind)]
                else:  # the family plays no part
                    kinds = kinds[:1]
                for kind in kinds:
                    yield statement, Problem(model, family=kind, loss=loss), description


def _has_generic_answer(condition: conditions.Condition, loss: str, *, as_conclusion: bool) -> bool:
    """Whether symbolic arithmetic tells if ``condition`` holds for almost all parameters or for almost none.

    A conclusion must also be built from identities: what a shape's structure satisfies is no proof.
    """
    kinds = {"identity", f"{loss} identity", *([] if as_conclusion else ["premise"])}
    for each in within(condition):
        if isinstance(each, WrittenCondition):
            known = bool(each.parts) or each.symbolic in kinds
        elif each in conditions.ABOUT_THE_FAMILY:
            known = as_conclusion and condition is conditions.transfers
        else:
            known = each in (conditions.IDENTITIES if as_conclusion else conditions.CONDITIONS.values())
        if not known:
            return False
    return True


def _holds_everywhere(condition: conditions.Condition, problem: Problem) -> bool:
    """For a conclusion that holds for almost all parameters: two sides that differ may still meet at some."""
    if not isinstance(condition, WrittenCondition) or not condition.parts:
        return True
    if condition.connective == "not":
        return False
    holding = (_holds_everywhere(part, problem) for part in condition.parts if part.failure(problem) is None)
    return all(holding) if condition.connective == "and" else any(holding)


def _decide(statement: Statement, problem: Problem, proof: Proof) -> Proof:
    loss = problem.loss.name
    usable = all(_has_generic_answer(each, loss, as_conclusion=False) for each in statement.hypotheses)
    if not usable or not _has_generic_answer(statement.conclusion, loss, as_conclusion=True):
        return replace(proof, detail="it is not known to be a polynomial identity; try falsify")
    proof = replace(proof, invariant=problem.describe_invariant())
    for hypothesis in statement.hypotheses:
        if unmet := hypothesis.failure(problem):
            detail = (
                unmet.text
                if isinstance(unmet, Unanswered)
                else f"a shape does not meet the hypothesis '{hypothesis.name}'"
            )
            return replace(proof, status=ProofStatus.NOT_APPLICABLE, detail=detail)
    if statement.conclusion is not conditions.transfers:
        witness = statement.conclusion.failure(problem)
    elif _transfer_identity(problem):
        witness = None
    elif (witness := _transfer_remainder(problem)) is None and problem.family_kind == "confounding":
        detail = "it holds for almost all parameter values, but special ones may enlarge the family"
        return replace(proof, detail=detail)
    if isinstance(witness, Unanswered):
        return replace(proof, status=ProofStatus.NOT_APPLICABLE, detail=witness.text)
    if witness is None and not _holds_everywhere(statement.conclusion, problem):
        return replace(
            proof, detail="it holds for almost all parameter values, but special ones may break it"
        )
    if witness is None:
        return replace(proof, status=ProofStatus.PROVED)
    exact = witness.difference if hasattr(witness.difference, "to_sympy") else None
    shown = None if exact is None else str(exact)
    return replace(
        proof, status=ProofStatus.REFUTED, detail=witness.text, remainder=shown, exact_remainder=exact
    )


def _transfer_identity(problem: Problem) -> bool:
    """Whether, in each cell c, the training rule's mean residual on m is sum_y w(m, y) P(y | c).

    The weights w must not depend on c. A domain's residual then depends on it only through Q(Y) = P(Y), so
    it is training's, which is 0. That is so if P(M | Y, c) is free of c, or if M is independent of c and the
    label is additive in the two.
    """
    if problem.family_kind == "selection":
        return not any(problem.selectable.differences("m", "z", "y"))
    law = problem.training
    stable = not any(law.differences("m", "u", "y"))
    return stable or not (any(law.differences("m", "u")) or conditions.interaction(problem, law))


def _transfer_remainder(problem: Problem) -> Witness | None:
    for direction, m, _, rate in conditions.drifts(problem):
        component = problem.describe("m", m)
        if rate is None:
            return Witness(f"training never shows {component}, which a compatible domain does")
        changes = zip(problem.family.cells, direction, strict=True)
        cell = next(cell for cell, change in changes if type(change) is int and change)
        move = f"as a compatible domain gives more weight to {problem.describe(problem.family.fields, cell)}"
        return Witness(f"{move}, the training rule's total residual on {component} {_RATE}", rate)
    return None
