"""Every statement, checked on one model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError
from cfinv.progress import progress
from cfinv.report.plotting import BLUE, GREY, ORANGE, subplots
from cfinv.report.results import Basis, Result, jsonable
from cfinv.report.views import ReportTable, View, show
from scm.model import SCM
from scm.theory import conditions
from scm.theory.laws import Input
from scm.theory.minimax import Minimax
from scm.theory.problem import Problem
from scm.theory.statements import Judgement, Statement, Verdict, with_conjectures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS_SHOWN = 16
#: By verdict, and by whether only the printed form applies.
_HEADLINES = {
    (Verdict.REFUTED, False): "Refuted",
    (Verdict.REFUTED, True): "Refuted as printed",
    (Verdict.VERIFIED, False): "Verified",
    (Verdict.VERIFIED, True): "Verified as printed only",
    (Verdict.TRIVIAL, False): "Trivial, with one compatible domain",
    (Verdict.TRIVIAL, True): "Trivial, with one compatible domain",
}


@dataclass(frozen=True)
class StatementCheck:
    """One statement on one model. ``witness`` shows why the conclusion fails, whatever the hypotheses.

    ``reasons`` explains each verdict, "as_printed" or "repaired", that is not-applicable.
    """

    conclusion_holds: bool
    witness: str | None
    as_printed: Verdict
    repaired: Verdict
    reasons: dict[str, str]


@dataclass(frozen=True)
class Verification(Result):
    """What holds on one model. Risks are those of the invariant risk minimiser, in training and at worst.

    ``saddle_point`` is a compatible domain that is worst for that rule and in which no rule beats it. One
    exists exactly when the rule is minimax.
    """

    graphs: tuple[str, ...]
    family: str
    loss: str
    inputs: tuple[str, ...]
    components: list[list[Input]]
    purely_spurious: bool
    invariant_risk: Any
    worst_case_risk: Any
    statements: dict[str, StatementCheck]
    minimax: Minimax = field(repr=False)
    saddle_point: dict[Any, Any] | None = field(repr=False)
    problem: Problem = field(repr=False)

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if self.loss == "squared" else Basis.CERTIFIED

    @property
    def refuted(self) -> bool:
        """Whether a repaired statement or a conjecture is refuted."""
        return any(finding.repaired is Verdict.REFUTED for finding in self.statements.values())

    def to_dict(self) -> dict[str, Any]:
        def cells(domain: dict[Any, Any] | None) -> Any:
            return domain and [{"cell": cell, "probability": share} for cell, share in domain.items()]

        def rows(rule: dict[Input, Any]) -> Any:
            return [{"x": x, "prediction": prediction} for x, prediction in rule.items()]

        minimax = {
            "lower": self.minimax.lower,
            "upper": self.minimax.upper,
            "rule": rows(self.minimax.rule),
            "least_favourable": cells(self.minimax.least_favourable),
        }
        extra = {"invariant_rule": rows(self.problem.invariant_rule()), "minimax": minimax}
        return super().to_dict() | jsonable(extra | {"saddle_point": cells(self.saddle_point)})

    def view(self) -> View:
        findings = self.statements
        witnesses = [
            f"{name} is refuted{'' if finding.repaired is Verdict.REFUTED else ' as printed'}: "
            f"{finding.witness}."
            for name, finding in findings.items()
            if Verdict.REFUTED in (finding.as_printed, finding.repaired)
        ]
        rows = [
            (
                name,
                finding.as_printed,
                finding.repaired,
                "holds" if finding.conclusion_holds else "fails",
                _reasons(finding),
            )
            for name, finding in findings.items()
        ]
        columns = ["Statement", "As printed", "Repaired", "Conclusion", "Hypothesis that fails"]
        return View(
            self._headline(),
            [self._setting(), ReportTable("", columns, rows), *witnesses, self._components(), *self._risks()],
        )

    def _headline(self) -> str:
        groups: dict[str, list[str]] = {label: [] for label in _HEADLINES.values()}
        for name, finding in self.statements.items():
            printed_only = finding.repaired is Verdict.NOT_APPLICABLE
            if label := _HEADLINES.get(
                (finding.as_printed if printed_only else finding.repaired, printed_only)
            ):
                groups[label].append(name)
        parts = (f"{label}: {', '.join(names)}." for label, names in groups.items() if names)
        return " ".join(parts) or "No statement applies to this model."

    def _setting(self) -> str:
        problem = self.problem
        graph = (
            " and ".join(self.graphs)
            or "neither of the paper's (in the causal one, Y is written in terms of x)"
        )
        single = ", a single point" if problem.family.is_single_point else ""
        loss = (
            "squared error"
            if self.loss == "squared"
            else "cross entropy, in nats, with logarithms to 50 digits"
        )
        if self.loss == "squared" and isinstance(problem.labels[-1], str):
            loss += f" ({', '.join(f'{y} = {code}' for y, (code,) in problem.loss.targets.items())})"
        spurious = show(self.purely_spurious)
        return f"Graph: {graph}. Family: {self.family}{single}. Loss: {loss}. Purely spurious: {spurious}."

    def _components(self) -> ReportTable:

        rule, seen = self.problem.invariant_rule(), self.problem.training.marginal("m")
        rows = [
            (
                self.problem.describe("m", m),
                " ".join(map(show, members[:_MOST_ROWS_SHOWN])) + " ..." * (len(members) > _MOST_ROWS_SHOWN),
                show(rule[members[0]]) + " (never seen in training)" * (m not in seen),
            )
            for m, members in enumerate(self.components[:_MOST_ROWS_SHOWN])
        ]
        cut = (
            f", first {len(rows)} of {len(self.components):,} components"
            if len(rows) < len(self.components)
            else ""
        )
        return ReportTable(
            f"The maximal invariant M{cut}",
            ["Component", f"Values of {show(self.inputs)}", "Invariant rule"],
            rows,
        )

    def _risks(self) -> list[str]:
        lower, upper = self.minimax.lower, self.minimax.upper
        value = (
            _with_decimal(upper)
            if lower == upper
            else f"{float(upper):.9g}, certified to within {float(upper - lower):.1e}"
        )
        saddle = "fails, so the invariant rule is not minimax"
        if self.saddle_point is not None:
            domain = self.problem.describe_domain(self.problem.family.mixture(self.saddle_point))
            saddle = f"holds at {domain}, so the invariant rule is minimax"
        return [
            f"The invariant rule has risk {_with_decimal(self.invariant_risk)} in training and "
            f"{_with_decimal(self.worst_case_risk)} at worst. The minimax risk is {value}.",
            f"The saddle-point condition {saddle}.",
        ]

    def plot(self) -> "Figure":
        problem = self.problem
        rules = {
            "Training Bayes rule": problem.bayes_rule(),
            "Invariant rule": problem.invariant_rule(),
            "Minimax rule": self.minimax.rule,
        }
        figure, axes = subplots(size=(7, 3.6))
        for offset, name, risk, colour in (
            (-0.2, "In training", problem.risk, BLUE),
            (0.2, "Worst compatible domain", problem.worst_case_risk, ORANGE),
        ):
            risks = [float(risk(rule)) for rule in rules.values()]
            bars = axes.bar(
                [index + offset for index in range(3)],
                [r if r < float("inf") else 0 for r in risks],
                0.38,
                label=name,
                color=colour,
            )
            axes.bar_label(bars, [show(r) for r in risks], padding=2)
        axes.axhline(
            float(self.minimax.lower),
            color=GREY,
            linestyle="--",
            zorder=0,
            label="No rule's worst case is lower",
        )
        axes.set(
            xticks=range(3),
            xticklabels=list(rules),
            ylabel=f"Risk ({self.loss})",
            title=f"Risk over the {self.family} family",
        )
        axes.margins(y=0.12)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        return figure


def _with_decimal(risk: Any) -> str:
    return f"{show(risk)} ({float(risk):.4g})" if "/" in show(risk) else show(risk)


def _reasons(finding: StatementCheck) -> str:
    distinct = list(dict.fromkeys(finding.reasons.values()))
    if len(distinct) < 2:
        return "".join(distinct)
    return f"printed: {distinct[0]}; repaired: {distinct[1]}"


def verify(
    model: SCM,
    *,
    family: str | None = None,
    loss: str = "squared",
    conjectures: Iterable[Statement | str] = (),
) -> Verification:
    """Check Theorems 3.2, 4.2 and 4.4, as printed and as repaired, and any conjectures, on a finite model."""
    if model.is_symbolic:
        raise CfinvError("the model's probabilities are symbols: use --symbolic (scm.prove), or give numbers")
    problem = Problem(model, family=family, loss=loss)
    statements = progress(with_conjectures(conjectures), "Checking")
    findings = {statement.name: _finding(statement, problem) for statement in statements}
    rule = problem.invariant_rule()
    saddle = problem.saddle_point
    return Verification(
        graphs=problem.shape.graphs,
        family=problem.family_kind,
        loss=loss,
        inputs=tuple(problem.roles.x),
        components=problem.components,
        purely_spurious=conditions.purely_spurious.failure(problem) is None,
        invariant_risk=problem.risk(rule),
        worst_case_risk=problem.worst_case_risk(rule),
        statements=findings,
        minimax=problem.minimax,
        saddle_point=None if saddle is None else problem.family.domain(saddle),
        problem=problem,
    )


def _finding(statement: Statement, problem: Problem) -> StatementCheck:
    judgements: dict[str, Judgement] = {
        "as_printed": statement.as_printed().judge(problem),
        "repaired": statement.judge(problem),
    }
    witness = statement.conclusion.failure(problem)
    return StatementCheck(
        conclusion_holds=witness is None,
        witness=witness.text if witness else None,
        as_printed=judgements["as_printed"].verdict,
        repaired=judgements["repaired"].verdict,
        reasons={
            form: f"{found.unmet} ({found.witness})" for form, found in judgements.items() if found.unmet
        },
    )
