"""Proofs for all parameter values of a model shape, as identities between rational functions.

Every denominator in a proof is a probability, so it is positive wherever the parameters are.
"""

import functools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cfinv.errors import CfinvError, LimitError, unknown
from cfinv.progress import progress
from scm.exact.rational_functions import budget
from scm.examples.catalogue import ModelSource, file_or_example
from scm.examples.paper_graphs import GRAPHS
from scm.theory import conditions
from scm.theory.conjectures.formulas import Unanswered, WrittenCondition, within
from scm.theory.families import FAMILIES
from scm.theory.laws import Witness
from scm.theory.problem import Problem
from scm.theory.search.falsification import search_for
from scm.theory.search.generation import check_searchable, designs_for
from scm.theory.search.results import one_line
from scm.theory.sources import StatementSource, read_request
from scm.theory.statements import Statement, forms
from scm.theory.veitch2021.general_models import freed, general_model
from scm.theory.veitch2021.proof_results import CHANGES_AT_RATE, Proof, Proofs, ProofStatus
from scm.theory.verification import check_variables

_MODELS_TO_CROSS_CHECK = 300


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
        return Witness(f"{move}, the training rule's total residual on {component} {CHANGES_AT_RATE}", rate)
    return None
