"""Proofs for all parameter values of a model shape, as identities between rational functions.

Every denominator in a proof is a probability, so it is positive wherever the parameters are.
"""

import dataclasses
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError, LimitError
from cfinv.progress import progress
from cfinv.report.plotting import BLUE, GREY, RED, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from scm.exact.rational_functions import budget
from scm.examples.paper_graphs import GRAPHS
from scm.model import SCM
from scm.theory import conditions
from scm.theory.families import FAMILIES
from scm.theory.laws import Witness
from scm.theory.problem import Problem
from scm.theory.search.generation import GeneratorSettings, designs_for
from scm.theory.statements import Statement, forms, with_conjectures
from scm.theory.veitch2021.general_models import freed, general_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Status(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"  # for almost all parameter values
    NOT_APPLICABLE = "not-applicable"  # a hypothesis fails for almost all parameter values
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Proof:
    """One statement on one shape. If refuted, ``detail`` names what ``remainder`` equals."""

    statement: str
    shape: str
    family: str | None
    status: Status
    invariant: str = ""
    detail: str = ""
    remainder: str | None = None
    exact_remainder: Any = field(default=None, repr=False)

    def expression(self) -> Any:
        """The whole remainder as a factored sympy expression."""
        return None if self.exact_remainder is None else self.exact_remainder.to_sympy()


@dataclass(frozen=True)
class Proofs(Result):
    """What has been proved, for which shapes. A general shape's variables have ``values`` values."""

    proofs: list[Proof]
    loss: str
    values: int | None

    basis = Basis.EXACT

    @property
    def refuted(self) -> bool:
        """Whether a repaired statement or a conjecture is refuted, or left undecided."""
        return any(
            p.status in (Status.REFUTED, Status.UNDECIDED) and not p.statement.endswith(" as printed")
            for p in self.proofs
        )

    def view(self) -> View:
        statuses: dict[str, set[Status]] = {}
        for proof in self.proofs:
            statuses.setdefault(proof.statement, set()).add(proof.status)
        priority = (Status.REFUTED, Status.UNDECIDED, Status.PROVED, Status.NOT_APPLICABLE)
        overall = {name: min(found, key=priority.index) for name, found in statuses.items()}
        headline = " ".join(
            f"{status.capitalize()}{' for the shapes below' * (status is Status.PROVED)}: {', '.join(names)}."
            for status in (Status.PROVED, Status.REFUTED, Status.UNDECIDED)
            if (names := [name for name in overall if overall[name] is status])
        )
        rows = [(p.statement, p.shape, p.family or "", p.invariant, p.status) for p in self.proofs]
        notes = [
            f"{p.statement}: {p.detail}{f' = {p.remainder}, which is not 0' if p.remainder else ''}."
            for p in self.proofs
            if p.detail
        ]
        shapes = "The model's equations are kept, and so is each probability of 0."
        if self.values:
            shapes = (
                f"Each law listed is free. Variables have {self.values} values, and U has {self.values + 1}."
            )
        scope = (
            f"{shapes} Proved means: for all parameter values that make every other probability "
            f"strictly positive, "
            f"with the maximal invariant M shown, for every compatible domain, under {self.loss} loss. "
            "A conjecture may still fail on other shapes. Theorem 4.4 is an inequality, and is not covered."
        )
        table = ReportTable("", ["Statement", "Shape", "Family", "M", "Result"], rows)
        return View(headline or "No statement applies for all parameter values.", [table, scope, *notes])

    def plot(self) -> "Figure":
        figure, axes = subplots(size=(6, 1.2 + 0.3 * len(self.proofs)))
        statuses = list(Status)
        colours = [
            {Status.PROVED: BLUE, Status.REFUTED: RED}.get(proof.status, GREY) for proof in self.proofs
        ]
        axes.scatter(
            [statuses.index(proof.status) for proof in self.proofs], range(len(self.proofs)), c=colours, s=70
        )
        names = [
            plain(proof.statement + (f", {proof.family}" if proof.family else "")) for proof in self.proofs
        ]
        axes.set(
            yticks=range(len(names)),
            yticklabels=names,
            xticks=range(4),
            xticklabels=statuses,
            xlim=(-0.5, 3.5),
        )
        axes.set_title("For all parameter values")
        axes.invert_yaxis()
        return figure


def prove(
    model: SCM | None = None,
    *,
    values: int | None = None,
    family: str | None = None,
    loss: str = "squared",
    conjectures: Iterable[Statement | str] = (),
    seconds: float = 120.0,
) -> Proofs:
    """Prove or refute Theorems 3.2 and 4.2, and any conjectures, for all values of the parameters.

    With no model, each statement gets the general model of its hypotheses, with ``values`` values (2 by
    default) for each variable. A model keeps its equations, and its probabilities become symbols. What the
    budget of ``seconds``, or Ctrl-C, cuts off is undecided.
    """
    if model is not None and values is not None:
        raise CfinvError("the number of values applies to the general shapes, not to a given model")
    if model is None and not 2 <= (values := values or 2) <= 4:
        raise LimitError(f"the general shapes have 2 to 4 values, not {values}")
    statements = forms(s for s in with_conjectures(conjectures) if s.name != "4.4")
    if any(conditions.minimax in (*statement.hypotheses, statement.conclusion) for statement in statements):
        raise CfinvError("minimax is an inequality, so it has no symbolic proof")
    if model is None:
        cases = list(_general_cases(statements, values or 2, family, loss))
    else:
        problem = Problem(freed(model), family=family, loss=loss)
        cases = [(statement, problem, "the model's equations") for statement in statements]
    proofs, stopped = [], ""
    with budget(time.monotonic() + seconds):
        for statement, problem, shape in progress(cases, "Proving"):
            about_family = statement.conclusion is conditions.transfers
            proof = Proof(
                statement.name, shape, problem.family_kind if about_family else None, Status.UNDECIDED
            )
            try:
                proofs.append(
                    dataclasses.replace(proof, detail=stopped)
                    if stopped
                    else _decide(statement, problem, proof)
                )
            except LimitError as error:
                proofs.append(dataclasses.replace(proof, detail=str(error)))
            except (TimeoutError, KeyboardInterrupt) as error:
                stopped = "the time ran out" if isinstance(error, TimeoutError) else "interrupted"
                proofs.append(dataclasses.replace(proof, detail=stopped))
    return Proofs(proofs, loss, values)


def _general_cases(
    statements: list[Statement], values: int, family: str | None, loss: str
) -> Iterator[tuple[Statement, Problem, str]]:
    shapes: dict[GeneratorSettings, tuple[SCM, str]] = {}
    for statement in statements:
        for design in designs_for(statement):
            for graph in [design.graph] if design.graph else GRAPHS:
                shape = dataclasses.replace(design, graph=graph, family=None)
                if shape not in shapes:
                    shapes[shape] = general_model(shape, values, loss)
                model, description = shapes[shape]
                kinds = (
                    [design.family]
                    if design.family
                    else list(FAMILIES[: 2 if model.required_roles().confounder else 1])
                )
                if statement.conclusion is conditions.transfers:
                    kinds = [kind for kind in kinds if family in (None, kind)]
                else:  # the family plays no part
                    kinds = kinds[:1]
                for kind in kinds:
                    yield statement, Problem(model, family=kind, loss=loss), description


def _decide(statement: Statement, problem: Problem, proof: Proof) -> Proof:
    built_in = all(hypothesis in conditions.CONDITIONS.values() for hypothesis in statement.hypotheses)
    if not built_in or statement.conclusion not in conditions.IDENTITIES:
        return dataclasses.replace(proof, detail="it is not known to be a polynomial identity; try falsify")
    proof = dataclasses.replace(proof, invariant=problem.describe_invariant())
    for hypothesis in statement.hypotheses:
        if hypothesis.failure(problem):
            return dataclasses.replace(
                proof, status=Status.NOT_APPLICABLE, detail=f"{hypothesis.name} does not hold"
            )
    if statement.conclusion is not conditions.transfers:
        witness = statement.conclusion.failure(problem)
    elif _transfer_identity(problem):
        witness = None
    elif (witness := _transfer_remainder(problem)) is None and problem.family_kind == "confounding":
        detail = "it holds for almost all parameter values, but special ones may enlarge the family"
        return dataclasses.replace(proof, detail=detail)
    if witness is None:
        return dataclasses.replace(proof, status=Status.PROVED)
    exact = witness.difference if hasattr(witness.difference, "to_sympy") else None
    shown = None if exact is None else str(exact)
    return dataclasses.replace(
        proof, status=Status.REFUTED, detail=witness.text, remainder=shown, exact_remainder=exact
    )


def _transfer_identity(problem: Problem) -> bool:
    """Whether, in each cell c, the training rule's mean residual on m is sum_y w(m, y) P(y | c).

    The weights w must not depend on c. A domain's residual then depends on it only through Q(Y) = P(Y), so
    it is training's, which is 0. That is so if P(M | Y, c) is free of c, or if M is independent of c and the
    label is additive in the two.
    """
    if problem.family_kind == "selection":
        return not any(problem.population.differences("m", "z", "y"))
    law = problem.training
    stable = not any(law.differences("m", "u", "y"))
    return stable or not (any(law.differences("m", "u")) or conditions.interaction(problem, law))


def _transfer_remainder(problem: Problem) -> Witness | None:
    for direction, m, _, rate in conditions.drifts(problem):
        component = problem.describe("m", m)
        if rate is None:
            return Witness(f"training never shows {component}, which a compatible domain does")
        cell = next(
            cell
            for cell, change in zip(problem.family.cells, direction, strict=True)
            if type(change) is int and change
        )
        return Witness(
            f"as a compatible domain gives more weight to "
            f"{problem.describe(problem.family.fields, cell)}, the "
            f"training rule's total residual on {component} changes at the rate",
            rate,
        )
    return None
