"""Every statement, checked on one model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, option, unknown, worded
from cfinv.progress import progress
from cfinv.report.phrases import tool
from cfinv.report.plotting import GREY, Figure, subplots
from cfinv.report.results import jsonable
from cfinv.report.verdicts import Gate
from cfinv.report.views import ReportTable, View, show
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import numeric_frame
from scm.model import SCM
from scm.theory import advice, conditions
from scm.theory.conjectures.formulas import Unanswered, UnansweredError
from scm.theory.conjectures.units import names_of
from scm.theory.laws import Input
from scm.theory.minimax import Minimax
from scm.theory.problem import Problem
from scm.theory.sources import StatementSource, read_request
from scm.theory.statements import THEOREMS, Statement, Verdict
from scm.theory.summaries import GatedUnderLoss, statements_gate
from scm.theory.wording import conclusions, glossary, sentences, unmet_in_words

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS_SHOWN = 16
_PRINTED = "refuted as printed"
_FAILURES: dict[str, str] = {
    Verdict.REFUTED: "This model refutes {}: it meets the hypotheses and breaks the conclusion.",
    _PRINTED: "This model refutes {} as the paper prints them, but does not meet the repaired hypotheses.",
    Verdict.UNDECIDED: "{} could not be decided on this model.",
}
_UNTESTED: dict[str, str] = {
    Verdict.TRIVIAL: "{} held only trivially, as training is the one compatible domain.",
    Verdict.NOT_APPLICABLE: "This model does not put {} to the test.",
}


@dataclass(frozen=True)
class StatementCheck:
    """One statement on one model.

    Attributes:
        conclusion_holds: Whether the conclusion holds, whatever the hypotheses. It is None if the conclusion
            is undefined or undecided.
        witness: Why it does not hold, if it does not.
        as_printed: The verdict under the paper's hypotheses.
        repaired: The verdict under the repaired ones. A conjecture has one verdict, which is in both fields.
        reasons: For each of those two that is not-applicable or undecided, the condition at fault and why.
        statement: The statement. In JSON, ``meaning`` gives it as a sentence.
    """

    conclusion_holds: bool | None
    witness: str | None
    as_printed: Verdict
    repaired: Verdict
    reasons: dict[str, str]
    statement: Statement = field(repr=False)

    json_properties = ("meaning",)

    @property
    def meaning(self) -> str:
        return self.statement.meaning

    @property
    def outcome(self) -> str:
        """The repaired verdict, unless the model refutes the printed statement and nothing else."""
        only_printed = self.as_printed is Verdict.REFUTED and self.repaired is Verdict.NOT_APPLICABLE
        return _PRINTED if only_printed else self.repaired

    def explanation(self) -> str:
        """What the verdict means for this model."""
        reason = self.reasons.get("repaired", "")
        if self.outcome == _PRINTED:
            return f"Refuted as printed. The repaired statement does not apply. {unmet_in_words(reason)}"
        if self.repaired is Verdict.NOT_APPLICABLE:
            if self.conclusion_holds is None:
                return f"Not applicable. This condition is unmet or undefined: {reason}."
            printed = " and the printed hypotheses hold" * (self.as_printed is Verdict.VERIFIED)
            conclusion = f"holds all the same{printed}" if self.conclusion_holds else "fails"
            return f"Not applicable. {unmet_in_words(reason)} The conclusion {conclusion}."
        return {
            Verdict.VERIFIED: "Verified. The hypotheses hold, and so does the conclusion.",
            Verdict.REFUTED: "Refuted. The hypotheses hold, but the conclusion fails.",
            Verdict.TRIVIAL: "Trivial. It holds, but training is the only compatible domain.",
            Verdict.UNDECIDED: f"Undecided, as {reason}.",
        }[self.repaired]


@dataclass(frozen=True)
class Verification(GatedUnderLoss):
    """What holds on one finite model.

    The gate fails if a repaired statement or a conjecture is refuted. It is inconclusive if none is
    verified, or if a conjecture is not-applicable, trivial or undecided.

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
    def leads_with_graph(self) -> bool:
        """Whether the user's conjectures are about something other than the risks, which the plot shows."""
        own = [check.meaning for name, check in self.statements.items() if name not in THEOREMS]
        return bool(own) and not any("risk" in meaning or "minimax" in meaning for meaning in own)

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

    def to_frame(self) -> "pd.DataFrame":
        conclusion = {True: "holds", False: "fails", None: "undefined"}
        rows = [
            (name, c.as_printed, c.repaired, conclusion[c.conclusion_holds], _reasons(c))
            for name, c in self.statements.items()
        ]
        return numeric_frame(
            rows, columns=["Statement", "As printed", "Repaired", "Conclusion", "Hypothesis that fails"]
        )

    def _headline(self) -> str:
        """The user's conjectures if there are any, and otherwise the theorems."""
        checks = {name: c for name, c in self.statements.items() if name not in THEOREMS} or self.statements
        outcomes = {name: check.outcome for name, check in checks.items()}
        verified = [check.statement for check in checks.values() if check.outcome == Verdict.VERIFIED]
        untested = {
            name: each for name, each in outcomes.items() if name not in THEOREMS or each == Verdict.TRIVIAL
        }
        failures = sentences(outcomes, _FAILURES)
        parts = [
            failures.replace("prints them", "prints it")
            if list(outcomes.values()).count(_PRINTED) == 1
            else failures,
            *(
                f"Here {c.witness}."
                for name, c in checks.items()
                if name not in THEOREMS and c.outcome == Verdict.REFUTED
            ),
            f"Verified on this model: {conclusions(verified)}." if verified else "",
            sentences(untested, _UNTESTED),
            *(
                unmet_in_words(checks[name].reasons["repaired"])
                for name, outcome in untested.items()
                if outcome == Verdict.NOT_APPLICABLE
            ),
        ]
        if not any(parts):
            parts.append("No statement applies to this model, as it meets the hypotheses of none.")
        if self.vacuous:  # it takes the worth out of a pass, but not out of a refutation
            parts.insert(len(parts) if failures else 0, self.problem.shape.vacuity())
        return " ".join(filter(None, parts))

    def view(self) -> View:
        checks = sorted(self.statements.items(), key=lambda pair: pair[0] in THEOREMS)
        rows = [(name, _attributed(check.statement), check.explanation()) for name, check in checks]
        table = ReportTable("", ["Statement", "What it claims", "On this model"], rows)
        witnesses = [f"{name} is {c.outcome}: {c.witness}." for name, c in checks if "refuted" in c.outcome]
        scope = (
            "The numbered statements are the theorems of Veitch et al. (2021), repaired where the printed "
            "ones are false. A verdict concerns this model alone."
        )
        risks = self._risks()
        pictured = "Bayes repaired causal"  # terms of the plot, the verdict and the setting
        terms = glossary(
            " ".join([*(row[1] for row in rows), *witnesses, *risks, pictured]), self.problem.roles
        )
        sections: list[str | ReportTable] = [*witnesses, self._setting(), scope, table]
        steps = advice.next_steps(
            self.verdict,
            f"This concerns one model. To try a statement on thousands of others, give it to "
            f"{tool('falsify')}.",
            f"To see whether training with a penalty finds the invariant rule, run {tool('simulate')} on "
            f"this model.",
        )
        sections += [self._components(), *risks]
        return View(self._headline(), sections, definitions=terms, next_steps=steps, gate=self.gate)

    def _setting(self) -> str:
        problem, graphs = self.problem, " and ".join(self.graphs)
        graph = graphs or "neither of the paper's two (the table says why)"
        single = ", but training is the only compatible one" if problem.family.is_single_point else ""
        loss = "squared error"
        if self.loss != "squared":
            loss = "cross entropy, in nats, with logarithms to 50 digits"
        elif isinstance(problem.labels[-1], str):
            loss += f" ({', '.join(f'{y} = {code}' for y, (code,) in problem.loss.targets.items())})"
        spurious = "is" if self.purely_spurious else "is not"
        how = "selection" if self.family == "selection" else "the law of the confounder"
        return (
            f"The graph is {graph}. Domains differ by {how}{single}. The loss is {loss}. The link between Y "
            f"and Z {spurious} purely spurious."
        )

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
        columns = ["Value of M", f"Its values of {show(self.inputs)}", "The invariant rule predicts"]
        return ReportTable(f"The maximal invariant M{cut}", columns, rows)

    def _risks(self) -> list[str]:
        lower, upper = self.minimax.lower, self.minimax.upper
        certified = f"{float(upper):.9g}, certified to within {float(upper - lower):.1e}"
        value = _with_decimal(upper) if lower == upper else certified
        saddle = "is not minimax: some predictor that is not invariant has a lower worst-case risk"
        if self.saddle_point is not None:
            domain = self.problem.describe_domain(self.problem.family.mixture(self.saddle_point))
            saddle = f"is minimax: no predictor beats it in the domain {domain}, which is a worst one for it"
        return [
            f"The invariant rule has risk {_with_decimal(self.invariant_risk)} in training and "
            f"{_with_decimal(self.worst_case_risk)} at worst. The minimax risk is {value}.",
            f"The invariant rule {saddle}.",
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
        axes.set_xticks(range(3), ["Bayes rule\nof training", "Invariant\nrule", "Minimax\nrule"])
        axes.set(
            ylabel=f"Risk ({self.loss} loss); lower is better", title=f"Risk as the {self.family} changes"
        )
        axes.margins(y=0.12)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        return figure


def _with_decimal(risk: Any) -> str:
    return f"{show(risk)} ({float(risk):.4g})" if "/" in show(risk) else show(risk)


def _attributed(statement: Statement) -> str:
    return statement.meaning + f" This is our own statement, after {statement.after}." * bool(statement.after)


def _reasons(check: StatementCheck) -> str:
    distinct = list(dict.fromkeys(check.reasons.values()))
    return "".join(distinct) if len(distinct) < 2 else f"printed: {distinct[0]}; repaired: {distinct[1]}"


def verify(
    model: ModelSource,
    *,
    family: str | None = None,
    loss: str | None = None,
    conjectures: Iterable[StatementSource] = (),
) -> Verification:
    """Check the theorems of counterfactual invariance, and any conjectures, on a finite model, exactly.

    Args:
        model: A model with roles, its file, or the name of a built-in one. A counterexample's file brings
            its conjecture, with the loss and the family in which it was found.
        family: How target domains differ, "selection" or "confounding". See ``Problem`` for the default.
        loss: "squared" or "cross-entropy". The default is the conjectures' own, and otherwise "squared".
        conjectures: Further statements: text such as "anti-causal => independent(M, Z | Y)", files, or names.

    Returns:
        A verdict on each statement, as printed and as repaired, with the risks of the invariant rule.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2, 4.2 and 4.4.
    """
    request = read_request(conjectures, loss=loss, family=family, model=model)
    if (model := file_or_example(model)).is_symbolic:
        remedy = worded("scm.prove", option("symbolic"))
        raise CfinvError(f"the model's probabilities are symbols: use {remedy}, or give numbers")
    problem = Problem(model, family=request.family, loss=request.loss)
    check_variables(request.conjectures, problem)
    checks = {each.name: _check(each, problem) for each in progress(request.statements, "Checking")}
    risks, saddle = problem.invariant_risks, problem.saddle_point
    return Verification(
        graphs=problem.shape.graphs,
        family=problem.family_kind,
        loss=request.loss,
        inputs=tuple(problem.roles.x),
        components=problem.components,
        purely_spurious=conditions.purely_spurious.failure(problem) is None,
        vacuous=problem.vacuous,
        invariant_risk=problem.loss.reported(risks.mean(problem.family.training)),
        worst_case_risk=problem.loss.reported(risks.worst[0]),
        statements=checks,
        minimax=problem.minimax,
        saddle_point=None if saddle is None else problem.family.domain(saddle),
        problem=problem,
    )


def check_variables(conjectures: Iterable[Statement], problem: Problem) -> None:
    """On a model that the user chose, a variable that it lacks is a mistake, and not an unmet hypothesis."""
    for conjecture in conjectures:
        for reference in conjecture.references:
            try:
                names_of(problem, reference)
            except UnansweredError:
                refusal = unknown("variable", reference.name, dict.fromkeys([*"XYZM", *problem.model.order]))
                hint = "; a predictor is added to the model as an equation"
                raise CfinvError(f"{conjecture.name}: {refusal}{hint}") from None


def _check(statement: Statement, problem: Problem) -> StatementCheck:
    both = {"as_printed": statement.as_printed().judge(problem), "repaired": statement.judge(problem)}
    reasons = {
        form: f"{found.unmet} ({found.witness})" if found.unmet else str(found.witness)
        for form, found in both.items()
        if found.unmet or found.verdict is Verdict.UNDECIDED
    }
    witness = statement.conclusion.failure(problem)
    holds, text = (
        None if isinstance(witness, Unanswered) else witness is None,
        witness.text if witness else None,
    )
    return StatementCheck(
        holds, text, both["as_printed"].verdict, both["repaired"].verdict, reasons, statement
    )
