"""The result of a simulation: a sweep, beside the exact rules and what the theory expects."""

from dataclasses import dataclass, field

from cfinv.report.plotting import Figure
from estimators.simulator.theory import INVARIANT_RULE
from estimators.sweeps.result import Sweep
from scm.model import SCM


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Sweep):
    """A domain-shift simulation: a ``Sweep`` whose ``references`` are the exact rules of a finite model.

    Attributes:
        model: The causal model.
        family: How the test domains come about: "selection" or "confounding".
        reachable_gammas: The least and greatest P(Y = Z) of that family.
        test_rows: How many units were drawn, or None where test metrics are exact sums over the model.
    """

    model: SCM = field(repr=False)
    family: str
    reachable_gammas: tuple[float, float]
    test_rows: int | None

    def plot(self) -> Figure:
        """Accuracy across the domains, what the worst of them costs in training, and the stress test."""
        panels = [("domain", "accuracy_by_domain"), ("accuracy", "worst_domain_accuracy")]
        drawn = self._figure([*panels, ("strength", "mean_probability_change")])
        titles = "Shifted domains, at the chosen strengths", "Every strength", "The same unit with another Z"
        for axes, title in zip(drawn.axes, titles, strict=True):
            axes.set_title(title, size=11)
        return drawn

    def _headline(self) -> str:
        matched = self.structure and self.structure.signature
        if matched is None or (strength := self.chosen_strengths.get(matched)) is None:
            return super()._headline()
        verdict = f"Matched penalty: {self._comparison(matched, strength)}"
        if INVARIANT_RULE in self.references:
            worst = self.references[INVARIANT_RULE]["worst_domain_accuracy"]
            verdict += f" The exact invariant rule's worst domain is {worst:.1%}."
        return verdict

    def _remarks(self) -> list[str]:
        gammas = list(self.runs["accuracy_by_domain"].iloc[0])
        low, high = self.reachable_gammas
        moved = "selection" if self.family == "selection" else "moving the confounder"
        source = "are exact sums over the model"
        if self.test_rows is not None:
            source = f"come from {self.test_rows:,} drawn units (exact rules need a small finite model)"
        remarks = [
            f"Gamma, P(Y = Z), is {self.training_gamma:.3g} in training and {gammas[0]} to {gammas[-1]} "
            f"in the test domains. They come by {moved} with P(Y) fixed, which reaches {low:.3g} to "
            f"{high:.3g}.",
            f"Test metrics {source}. Each seed draws its own training rows.",
        ]
        if not self._has("flip_rate"):
            remarks.append("Z never changes the input, so every predictor is invariant.")
        return remarks + super()._remarks()
