"""Checking the theorems on any model: exactly if it is finite, and otherwise by tests on a sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import scm
from cfinv.errors import CfinvError, option, worded
from cfinv.gates import Gated
from cfinv.report.phrases import P_VALUE, SQUARED_MMD, tool
from cfinv.report.plotting import Figure, draw_intervals, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from estimators.independence.plots import at_least_zero
from estimators.independence.result import BELOW_ZERO
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import numeric_frame
from scm.theory.shape import Shape
from scm.theory.sources import StatementSource, read_request
from scm.theory.summaries import statements_gate
from scm.theory.veitch2021.theorems import SIGNATURE_THEOREMS
from scm.theory.wording import conclusions, glossary

if TYPE_CHECKING:
    import pandas as pd

_LEVEL = 0.01
_MOST_DISCRETE_VALUES = 20
_FEWEST_ROWS = 50


@dataclass(frozen=True)
class EstimatedFinding:
    """One case of Theorem 3.2 on a sample.

    Attributes:
        signature: The independence that it concludes, "marginal" or "conditional".
        verdict: "consistent", "rejected" (at the 1% level), or "not-applicable".
        reason: Why the graph does not meet its hypotheses, if it does not.
        pvalue: That of the signature test.
        effect: The squared MMD, with its 95% interval and the number of rows that were compared.
    """

    signature: str
    verdict: str
    reason: str | None
    pvalue: float
    effect: Estimate


@dataclass(frozen=True)
class EstimatedVerification(Gated):
    """The signatures of the inputs that Z cannot reach. The maximal invariant may hold more than these.

    The gate fails if a statement that applies is rejected. It is inconclusive if Z reaches every input, if
    none applies, or if its test has fewer than 50 rows that differ from the commonest value of Z.

    Attributes:
        statements: The finding for each case of Theorem 3.2.
        invariant_inputs: The inputs that were tested.
        graphs: Which of the two graphs of the paper the equations have.
        rows: The size of the sample.
        contrasting_rows: How many of them differ from the commonest value of Z.
        seed: Its seed.
        vacuous: Whether Z reaches no input, so that every predictor is invariant.
        tests: The ``SignatureTest`` of each signature.
        model: The model.
    """

    statements: dict[str, EstimatedFinding]
    invariant_inputs: list[str]
    graphs: tuple[str, ...]
    rows: int
    contrasting_rows: int
    seed: int
    vacuous: bool
    tests: dict[str, Any] = field(repr=False)
    model: scm.SCM = field(repr=False)

    basis = Basis.ESTIMATED

    @property
    def gate(self) -> Gate:
        if not self.invariant_inputs:
            reason = f"{self.model.required_roles().z_label} reaches every input, so none is left to test"
            return Gate(GateVerdict.INCONCLUSIVE, reason)
        gate = statements_gate({name: f.verdict for name, f in self.statements.items()}, (), "consistent")
        rows = min([self.contrasting_rows, *(f.effect.n for f in self.statements.values() if not f.reason)])
        if gate.verdict is GateVerdict.PASSED and rows < _FEWEST_ROWS:
            reason = f"only {rows} rows set one value of Z against another, and a pass needs {_FEWEST_ROWS}"
            return Gate(GateVerdict.INCONCLUSIVE, reason)
        return gate

    def to_frame(self) -> "pd.DataFrame":
        rows = [{"statement": name} | vars(f) | vars(f.effect) for name, f in self.statements.items()]
        return numeric_frame(rows).drop(columns="effect", errors="ignore")

    def view(self) -> View:
        if not self.invariant_inputs:
            note = (
                "A function of the inputs, such as a residual, may still be invariant. Check one with "
                "scm.check_predictor, or list a variable that Z cannot reach among x."
            )
            return View(f"{self.gate}.", next_steps=[note], gate=self.gate)
        findings = self.statements.items()
        rows = [(name, f.verdict, f.signature, f.pvalue, f.effect, f.reason or "") for name, f in findings]
        columns = ["Statement", "Verdict", "Signature", "p-value", "Squared MMD", "Hypothesis that fails"]
        openings = {"rejected": "A sample rejects", "consistent": "A sample is consistent with"}
        verdicts = " ".join(
            f"{opening} the claim that {conclusions(theorems)}."
            for verdict, opening in openings.items()
            if (theorems := [scm.THEOREMS[name] for name, f in findings if f.verdict == verdict])
        )
        meanings = " ".join(f"{name}: {scm.THEOREMS[name].meaning}" for name in self.statements)
        note = (
            f"The tests concern {', '.join(self.invariant_inputs)}, the inputs that Z cannot reach, on "
            f"{self.rows:,} sampled rows (seed {self.seed}), and reject at the {_LEVEL:.0%} level. Intervals "
            "are 95%. 3.2(3) is the repaired statement, with no path from Z to Y. Consistent is not proved; "
            "exact verdicts, and Theorems 4.2 and 4.4, need a finite model."
        )
        vacuity = f"{Shape(self.model).vacuity()} " if self.vacuous else ""
        return View(
            vacuity + (verdicts or "This model meets the hypotheses of no case of Theorem 3.2."),
            [
                ReportTable("", columns, rows),
                *[BELOW_ZERO] * any(f.effect.value < 0 for _, f in findings),
                meanings,
                note,
            ],
            definitions=[
                *glossary(f"{meanings} repaired", self.model.roles),
                "The marginal dependence on Z is that among all units, and the conditional one that within "
                "each label.",
                f"The size of a dependence is the {SQUARED_MMD}. {P_VALUE}",
            ],
            next_steps=[
                "A sample can reject a statement, but never prove it. More rows make the tests "
                "sharper, and a finite version of the model gets exact verdicts.",
                f"To see what each penalty buys on this model, run {tool('simulate')} on it.",
            ],
            gate=self.gate,
        )

    def figures(self) -> list[Figure]:
        return super().figures() if self.statements else []

    def plot(self) -> Figure:
        figure, axes = subplots(size=(6, 2.2))
        findings = {f.signature: f for f in self.statements.values()}.values()
        implied = {f.signature for f in self.statements.values() if not f.reason}
        names = [
            f"{f.signature}, which {'should' if f.signature in implied else 'need not'} be 0 "
            f"(p={f.pvalue:.3g})"
            for f in findings
        ]
        rejected = [row for row, f in enumerate(findings) if f.pvalue <= _LEVEL]
        draw_intervals(axes, names, [at_least_zero(f.effect) for f in findings], rejected)
        axes.set_xlim(left=0)
        axes.set(xlabel="Squared MMD, with its 95% interval", title="Dependence of the invariant inputs on Z")
        return figure


def verify_by_sampling(model: ModelSource, *, rows: int = 2000, seed: int = 0) -> EstimatedVerification:
    """Read the hypotheses of Theorem 3.2 from the graph, and test its conclusions by MMD tests on a sample.

    Args:
        model: A model with roles, finite or not, its file, or the name of a built-in one.
        rows: The size of the sample.
        seed: The seed of the sample and of the permutations.

    Returns:
        An estimated verdict on each case of the theorem.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorem 3.2.
    """
    import pandas as pd

    from estimators.independence.testing import signature_test

    model = file_or_example(model)
    roles, shape = model.required_roles(), Shape(model)
    affected = model.affected(roles.z_names)
    inputs = [name for name in roles.x if name not in affected]
    if not inputs:
        return EstimatedVerification({}, [], shape.graphs, 0, 0, seed, False, {}, model)
    sample: dict[str, Any] = model.sample(rows, seed=seed).factual
    if len(roles.z_names) > 1:
        sample[roles.z_label] = _joint_levels([sample[name] for name in roles.z_names])
    names = {"y": roles.y, "z": roles.z_label}
    counts = {
        "z": Counter(sample[roles.z_label].ravel().tolist()),
        "y": Counter(sample[roles.y].ravel().tolist()),
    }
    # A model's names are levels, however alike they look.
    named = {name: pd.Categorical(values) for name, values in sample.items() if values.dtype == object}
    parts = [pd.get_dummies(named[x]) if x in named else sample[x].reshape(rows, -1) for x in inputs]
    features, z, y = np.hstack(parts, dtype=float), (sample | named)[roles.z_label], (sample | named)[roles.y]
    numeric = [role for role in "zy" if names[role] not in named]
    continuous = {role for role in numeric if len(counts[role]) > _MOST_DISCRETE_VALUES}
    tests = {
        "marginal": signature_test(features, z, seed=seed, continuous=continuous - {"y"}),
        "conditional": signature_test(features, z, y, seed=seed, continuous=continuous),
    }
    findings = {}
    for structure, theorem in SIGNATURE_THEOREMS.items():
        test, unmet = tests[structure.signature], theorem.unmet_in_graph(shape)
        verdict = "not-applicable" if unmet else "rejected" if test.pvalue <= _LEVEL else "consistent"
        reason = unmet.text if unmet else None
        findings[theorem.name] = EstimatedFinding(
            structure.signature, verdict, reason, test.pvalue, test.effect
        )
    contrasting = max(rows - max(counts["z"].values()), 0)
    vacuous = not shape.z_reaches_input()
    return EstimatedVerification(
        findings, inputs, shape.graphs, rows, contrasting, seed, vacuous, tests, model
    )


def _joint_levels(columns: list[np.ndarray]) -> np.ndarray:
    """A name for each row's combination of several discrete variables."""
    if any(each.ndim > 1 or len(set(each.tolist())) > _MOST_DISCRETE_VALUES for each in columns):
        raise CfinvError(
            f"with several variables as z, each must take at most {_MOST_DISCRETE_VALUES} values"
        )
    return np.array(list(map(repr, zip(*(each.tolist() for each in columns), strict=True))), dtype=object)


def verify(
    model: ModelSource | None = None,
    *,
    family: str | None = None,
    loss: str | None = None,
    conjectures: Sequence[StatementSource] = (),
    symbolic: bool = False,
    values: int | None = None,
    seconds: float | None = None,
    models: int | None = None,
    seed: int | None = None,
) -> "scm.Verification | scm.Survey | scm.Proofs | EstimatedVerification":
    """Check the theorems of counterfactual invariance in whichever way fits the model.

    This is ``cfinv verify``. An option that the chosen way would ignore is refused.

    Args:
        model: A model with roles, its file, or the name of a built-in one.
        family: How target domains differ, "selection" or "confounding".
        loss: "squared" or "cross-entropy". The default is the conjectures' own, and otherwise "squared".
        conjectures: Further statements: text such as "anti-causal => independent(M, Z | Y)", files, or names.
        symbolic: Prove the statements for all parameter values.
        values: With ``symbolic``, how many values each variable of a general model has.
        seconds: With ``symbolic``, the time budget.
        models: With no model, how many random ones.
        seed: With no model, their seed.

    Returns:
        The result of ``scm.prove`` if ``symbolic``. Otherwise that of ``scm.survey`` with no model, of
        ``scm.verify`` with a finite one, and of ``verify_by_sampling`` with any other.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorems 3.2, 4.2 and 4.4.
    """
    proving, surveying = _given(values=values, seconds=seconds), _given(models=models, seed=seed)
    proofs = worded("symbolic=True", option("symbolic"))
    if proving and not symbolic:
        raise CfinvError(f"{option(min(proving))} needs {proofs}")
    if surveying and (symbolic or model is not None):
        raise CfinvError(
            f"{option(min(surveying))} concerns random models, which a model or {proofs} does not use"
        )
    request = read_request(conjectures, loss=loss, family=family, model=model)
    shared = request._asdict()
    if symbolic:
        return scm.prove(model, **shared, **proving)
    if model is None:
        return scm.survey(**shared, **surveying)
    if (model := file_or_example(model)).is_finite:
        return scm.verify(model, **shared)
    if request.family or request.conjectures or request.loss != "squared":
        conjecture = worded("conjectures=", option("conjecture"))
        raise CfinvError(f"{option('family')}, {option('loss')} and {conjecture} need a finite model")
    return verify_by_sampling(model)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
