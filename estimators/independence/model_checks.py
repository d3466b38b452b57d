"""Theorem 3.2 on a model that is not finite, by signature tests on a sample."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.report.plotting import BLUE, RED, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from estimators.independence.testing import signature_test
from scm.core.graphs import selected_nodes
from scm.model import SCM
from scm.theory.shape import Shape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEVEL = 0.01
_MOST_DISCRETE_VALUES = 20


@dataclass(frozen=True)
class EstimatedFinding:
    """``verdict`` is "consistent", "rejected" (at the 1% level), or "not-applicable", with the ``reason``."""

    signature: str
    verdict: str
    reason: str | None
    pvalue: float
    mmd2: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class EstimatedVerification(Result):
    """The signatures of the inputs that Z cannot reach. The maximal invariant may hold more than these."""

    statements: dict[str, EstimatedFinding]
    invariant_inputs: list[str]
    graphs: tuple[str, ...]
    rows: int
    seed: int
    tests: dict[str, Any] = field(repr=False)

    basis = Basis.ESTIMATED

    @property
    def refuted(self) -> bool:
        return any(finding.verdict == "rejected" for finding in self.statements.values())

    def view(self) -> View:
        rows = [
            (name, f.verdict, f.signature, f.pvalue, f.mmd2, f.interval, f.reason or "")
            for name, f in self.statements.items()
        ]
        columns = [
            "Statement",
            "Verdict",
            "Signature",
            "p-value",
            "Squared MMD",
            "95% interval",
            "Hypothesis that fails",
        ]
        verdicts = ", ".join(f"{name} {finding.verdict}" for name, finding in self.statements.items())
        note = (
            f"The tests concern {', '.join(self.invariant_inputs)}, the inputs that Z cannot reach, "
            f"on {self.rows:,} "
            f"sampled rows (seed {self.seed}), and reject at the {_LEVEL:.0%} level. 3.2(3) is the "
            f"repaired statement, "
            "with no path from Z to Y. Consistent is not proved; exact verdicts, and Theorems 4.2 "
            "and 4.4, need a finite model."
        )
        return View(f"Estimated: {verdicts}.", [ReportTable("", columns, rows), note])

    def plot(self) -> "Figure":
        figure, axes = subplots(size=(6, 2.2))
        for name, test in self.tests.items():
            colour = RED if test.pvalue <= _LEVEL else BLUE
            label = f"{name} (p = {test.pvalue:.3g})"
            axes.plot(test.interval, [label, label], color=colour)
            axes.scatter(test.mmd2, label, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.margins(y=0.5)
        axes.set(xlabel="Squared MMD, with its 95% interval", title="Dependence of the invariant inputs on Z")
        return figure


def verify_by_sampling(model: SCM, *, rows: int = 2000, seed: int = 0) -> EstimatedVerification:
    """Read the hypotheses of Theorem 3.2 from the graph, and test its conclusions on a sample."""
    roles, shape = model.required_roles(), Shape(model)
    affected = model.affected([roles.z])
    inputs = [name for name in roles.x if name not in affected]
    if not inputs:
        raise CfinvError(f"{roles.z} reaches every input, so the graph shows no invariant one to test")
    sample = model.sample(rows, seed=seed).factual
    features = np.hstack([_numeric(sample[name]).reshape(rows, -1) for name in inputs])
    z, y = sample[roles.z], sample[roles.y]
    continuous = [
        role
        for role, values in (("z", z), ("y", y))
        if len(set(values.ravel().tolist())) > _MOST_DISCRETE_VALUES
    ]
    tests = {
        "marginal": signature_test(
            features, z, seed=seed, continuous=[role for role in continuous if role == "z"]
        ),
        "conditional": signature_test(features, z, y, seed=seed, continuous=continuous),
    }
    selected = selected_nodes(model.graph)
    path = f"{roles.z} affects {roles.y}" if roles.y in affected else None
    claims = {
        "3.2(1)": ("conditional", shape.not_anti_causal),
        "3.2(2)": ("marginal", shape.not_causal or ("the training data are selected" if selected else None)),
        "3.2(3)": ("conditional", shape.not_causal or shape.confounding or path),
    }
    findings = {}
    for name, (signature, reason) in claims.items():
        test = tests[signature]
        verdict = "not-applicable" if reason else "rejected" if test.pvalue <= _LEVEL else "consistent"
        findings[name] = EstimatedFinding(
            signature, verdict, str(reason) if reason else None, test.pvalue, test.mmd2, test.interval
        )
    return EstimatedVerification(findings, inputs, shape.graphs, rows, seed, tests)


def _numeric(values: np.ndarray) -> np.ndarray:
    """Named values become indicators."""
    return (
        (values[:, None] == np.array(list(dict.fromkeys(values)), dtype=object)).astype(float)
        if values.dtype == object
        else values
    )
