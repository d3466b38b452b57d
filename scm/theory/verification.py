"""Every statement, checked on one model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, option, worded
from cfinv.gates import Gate
from cfinv.progress import progress
from cfinv.report.plotting import GREY, Figure, subplots
from cfinv.report.results import jsonable
from cfinv.report.views import ReportTable, View, show
from scm.examples.catalogue import ModelSource, file_or_example
from scm.model import SCM
from scm.theory import conditions
from scm.theory.laws import Input
from scm.theory.minimax import Minimax
from scm.theory.problem import Problem
from scm.theory.statements import THEOREMS, Statement, Verdict, with_conjectures
from scm.theory.summaries import GatedUnderLoss, headline, statements_gate

_MOST_ROWS_SHOWN = 16
_TRIVIAL = "trivial, with one compatible domain"
_HEADINGS = ("refuted", "refuted as printed", "verified", "verified as printed only", _TRIVIAL)


@dataclass(frozen=True)
class StatementCheck:
    """One statement on one model.

    Attributes:
        conclusion_holds: Whether the conclusion holds, whatever the hypotheses.
        witness: Why it fails, if it does.
        as_printed: The verdict under the paper's hypotheses.
        repaired: The verdict under the repaired ones.
        reasons: For each of those two that is not-applicable, the hypothesis that fails and why.
    """

    conclusion_holds: bool
    witness: str | None
    as_printed: Verdict
    repaired: Verdict
    reasons: dict[str, str]

    @property
    def heading(self) -> str:
        """Where the headline lists it."""
        if Verdict.TRIVIAL in (self.as_printed, self.repaired):
            return _TRIVIAL
        if self.repaired is not Verdict.NOT_APPLICABLE:
            return self.repaired
        return f"{self.as_printed} as printed" + " only" * (self.as_printed is Verdict.VERIFIED)


@dataclass(frozen=True)
class Verification(GatedUnderLoss):
    """What holds on one finite model.

    The gate fails if a repaired statement or a conjecture is refuted. It is inconclusive if none is
    verified, or if a conjecture is not-applicable or trivial.

    Attributes:
        graphs: Which of the two graphs of the paper the equations have.
        family: How the compatible domains differ from training.
        loss: "squared" or "cross-entropy".
        inputs: The input's variables.
        components: The values of the maximal invariant, each as the list of its inputs.
        purely_spurious: Whether Y is independent of X given the maximal invariant and Z.
        vacuous: Whether Z changes no input, so that every predictor is invariant.
        invariant_risk: The training risk of the invariant risk minimiser.
        worst_case_risk: Its largest risk over the family.
        statements: The check of each statement, by name.
        minimax: The minimax risk, with its certificate.
        saddle_point: A compatible domain that is worst for the invariant rule, and in which no rule beats
            it. One exists exactly when that rule is minimax.
        problem: The problem, for further questions.
    """

    graphs: tuple[str, ...]
    family: str
    loss: str
    inputs: tuple[str, ...]
    components: list[list[Input]]
    purely_spurious: bool
    vacuous: bool
    invariant_risk: Any
    worst_case_risk: Any
    statements: dict[str, StatementCheck]
    minimax: Minimax = field(repr=False)
    saddle_point: dict[Any, Any] | None = field(repr=False)
    problem: Problem = field(repr=False)

    @property
    def model(self) -> SCM:
        return self.problem.model

    @property
    def gate(self) -> Gate:
        verdicts = {name: check.repaired for name, check in self.statements.items()}
        return statements_gate(verdicts, verdicts.keys() - THEOREMS.keys(), Verdict.VERIFIED)

    def to_dict(self) -> dict[str, Any]:
        def cells(domain: dict[Any, Any] | None) -> Any:
            return domain and [{"cell": cell, "probability": share} for cell, share in domain.items()]

        def rows(rule: dict[Input, Any]) -> Any:
            return [{"x": x, "prediction": prediction} for x, prediction in rule.items()]

        best = self.minimax
        minimax = vars(best) | {"rule": rows(best.rule), "least_favourable": cells(best.least_favourable)}
        extra = {"invariant_rule": rows(self.problem.invariant_rule()), "minimax": minimax}
        return super().to_dict() | jsonable(extra | {"saddle_point": cells(self.saddle_point)})

    def view(self) -> View:
        checks = self.statements.items()
        rows = [
            (name, c.as_printed, c.repaired, "holds" if c.conclusion_holds else "fails", _reasons(c))
            for name, c in checks
        ]
        columns = ["Statement", "As printed", "Repaired", "Conclusion", "Hypothesis that fails"]
        witnesses = [f"{name} is {c.heading}: {c.witness}." for name, c in checks if "refuted" in c.heading]
        summary = headline({name: check.heading for name, check in checks}, _HEADINGS)
        sections: list[str | ReportTable] = [self._setting(), ReportTable("", columns, rows), *witnesses]
        sections += [self._components(), *self._risks(), f"{self.gate}."]
        vacuity = f"{self.problem.shape.vacuity()} " if self.vacuous else ""
        return View(vacuity + (summary or "No statement applies to this model."), sections)

    def _setting(self) -> str:
        problem, graphs = self.problem, " and ".join(self.graphs)
        graph = graphs or "neither of the paper's (in the causal one, Y is written in terms of x)"
        single = ", a single point" if problem.family.is_single_point else ""
        loss = "squared error"
        if self.loss != "squared":
            loss = "cross entropy, in nats, with logarithms to 50 digits"
        elif isinstance(problem.labels[-1], str):
            loss += f" ({', '.join(f'{y} = {code}' for y, (code,) in problem.loss.targets.items())})"
        spurious = show(self.purely_spurious)
        return f"Graph: {graph}. Family: {self.family}{single}. Loss: {loss}. Purely spurious: {spurious}."

    def _components(self) -> ReportTable:
        rule, seen = self.problem.invariant_rule(), self.problem.training.marginal("m")
        rows = []
        for m, members in enumerate(self.components[:_MOST_ROWS_SHOWN]):
            shown = " ".join(map(show, members[:_MOST_ROWS_SHOWN])) + " ..." * (
                len(members) > _MOST_ROWS_SHOWN
            )
            prediction = show(rule[members[0]]) + " (never seen in training)" * (m not in seen)
            rows.append((self.problem.describe("m", m), shown, prediction))
        total = len(self.components)
        cut = f", first {len(rows)} of {total:,} components" if len(rows) < total else ""
        columns = ["Component", f"Values of {show(self.inputs)}", "Invariant rule"]
        return ReportTable(f"The maximal invariant M{cut}", columns, rows)

    def _risks(self) -> list[str]:
        lower, upper = self.minimax.lower, self.minimax.upper
        certified = f"{float(upper):.9g}, certified to within {float(upper - lower):.1e}"
        value = _with_decimal(upper) if lower == upper else certified
        saddle = "fails, so the invariant rule is not minimax"
        if self.saddle_point is not None:
            domain = self.problem.describe_domain(self.problem.family.mixture(self.saddle_point))
            saddle = f"holds at {domain}, so the invariant rule is minimax"
        return [
            f"The invariant rule has risk {_with_decimal(self.invariant_risk)} in training and "
            f"{_with_decimal(self.worst_case_risk)} at worst. The minimax risk is {value}.",
            f"The saddle-point condition {saddle}.",
        ]

    def plot(self) -> Figure:
        problem = self.problem
        rules = problem.bayes_rule(), problem.invariant_rule(), self.minimax.rule
        figure, axes = subplots(size=(7, 3.6))
        sides = {"In training": problem.risk, "Worst compatible domain": problem.worst_case_risk}
        for offset, (name, risk) in zip((-0.2, 0.2), sides.items(), strict=True):
            risks = [float(risk(rule)) for rule in rules]
            bars = axes.bar(np.arange(3) + offset, np.nan_to_num(risks, posinf=0), 0.38, label=name)
            axes.bar_label(bars, list(map(show, risks)), padding=2)
        floor = float(self.minimax.lower)
        axes.axhline(floor, color=GREY, linestyle="--", zorder=0, label="No rule's worst case is lower")
        axes.set_xticks(range(3), ["Training Bayes rule", "Invariant rule", "Minimax rule"])
        axes.set(ylabel=f"Risk ({self.loss})", title=f"Risk over the {self.family} family")
        axes.margins(y=0.12)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        return figure


def _with_decimal(risk: Any) -> str:
    return f"{show(risk)} ({float(risk):.4g})" if "/" in show(risk) else show(risk)


def _reasons(check: StatementCheck) -> str:
    distinct = list(dict.fromkeys(check.reasons.values()))
    return "".join(distinct) if len(distinct) < 2 else f"printed: {distinct[0]}; repaired: {distinct[1]}"


def verify(
    model: ModelSource,
    *,
    family: str | None = None,
    loss: str = "squared",
    conjectures: Iterable[Statement | str] = (),
) -> Verification:
    """Check the theorems of counterfactual invariance, and any conjectures, on a finite model, exactly.

    Args:
        model: A model with roles, its file, or the name of a built-in one.
        family: How target domains differ, "selection" or "confounding". See ``Problem`` for the default.
        loss: "squared" or "cross-entropy".
        conjectures: Further statements, or text such as "anti-causal => marginal-signature".

    Returns:
        A verdict on each statement, as printed and as repaired, with the risks of the invariant rule.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2, 4.2 and 4.4.
    """
    if (model := file_or_example(model)).is_symbolic:
        remedy = worded("scm.prove", option("symbolic"))
        raise CfinvError(f"the model's probabilities are symbols: use {remedy}, or give numbers")
    problem = Problem(model, family=family, loss=loss)
    checks = {
        each.name: _check(each, problem) for each in progress(with_conjectures(conjectures), "Checking")
    }
    rule, saddle = problem.invariant_rule(), problem.saddle_point
    return Verification(
        graphs=problem.shape.graphs,
        family=problem.family_kind,
        loss=loss,
        inputs=tuple(problem.roles.x),
        components=problem.components,
        purely_spurious=conditions.purely_spurious.failure(problem) is None,
        vacuous=problem.vacuous,
        invariant_risk=problem.risk(rule),
        worst_case_risk=problem.worst_case_risk(rule),
        statements=checks,
        minimax=problem.minimax,
        saddle_point=None if saddle is None else problem.family.domain(saddle),
        problem=problem,
    )


def _check(statement: Statement, problem: Problem) -> StatementCheck:
    printed, repaired = statement.as_printed().judge(problem), statement.judge(problem)
    both = {"as_printed": printed, "repaired": repaired}
    reasons = {form: f"{found.unmet} ({found.witness})" for form, found in both.items() if found.unmet}
    witness = statement.conclusion.failure(problem)
    text = witness.text if witness else None
    return StatementCheck(witness is None, text, printed.verdict, repaired.verdict, reasons)
