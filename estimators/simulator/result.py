"""The result of a simulation: a sweep, beside the exact rules and what the theory expects."""

from dataclasses import dataclass, field

from cfinv.report.phrases import tool
from cfinv.report.plotting import Figure
from estimators.simulator.theory import INVARIANT_RULE
from estimators.sweeps.result import WORST_SELECTION, Sweep
from scm.model import SCM
from scm.theory.shape import Shape


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Sweep):
    """A domain-shift simulation: a ``Sweep`` whose ``references`` are the exact rules of a finite model.

    Attributes:
        model: The causal model.
        family: How the test domains come about: "selection" or "confounding".
        reachable_gammas: The least and greatest gamma of that family.
        test_rows: How many units were drawn, or None where test metrics are exact sums over the model.
    """

    model: SCM = field(repr=False)
    family: str
    reachable_gammas: tuple[float, float]
    test_rows: int | None

    _unshown = ("worst_domain_accuracy",)  # the worst case says more

    def plot(self) -> Figure:
        """Accuracy across the domains, the worst case against accuracy in training, and the stress test."""
        panels = {
            "Shifted domains, at the chosen strengths": ("domain", "accuracy_by_domain"),
            "Every strength": ("accuracy", "worst_case_accuracy"),
            "The same unit with another Z": ("strength", "mean_probability_change"),
        }
        titles = list(panels)[self.training_gamma is None :]
        drawn = self._figure([panels[title] for title in titles])
        for axes, title in zip(drawn.axes, titles, strict=True):
            axes.set_title(title, size=11)
        return drawn

    def _headline(self) -> str:
        matched = self.structure and self.structure.signature
        if matched is None or (strength := self.chosen_strengths.get(matched)) is None:
            return super()._headline()
        verdict = (
            f"This model's causal structure calls for the {matched} penalty, and the validation data chose "
            f"the strength {strength:g}. {self._comparison(matched, strength)}"
        )
        if INVARIANT_RULE in self.references:
            worst = self.references[INVARIANT_RULE]["worst_case_accuracy"]
            verdict += f" The best predictor that ignores Z has a worst case of {worst:.1%}."
        return verdict

    def _definitions(self) -> list[str]:
        rules = (
            "An exact rule is computed from the model and not trained. The Bayes rule is the best predictor "
            "in training, the invariant rule is the best that ignores Z, and the minimax rule has the lowest "
            "loss in the worst case."
        )
        return [*super()._definitions(), *[rules] * bool(self.references), self._path_remark()]

    def _other_shifts_remarks(self) -> list[str]:
        return [
            "A label shift changes how common each label is. In the changed mechanism, half of the units get "
            "a new label that is drawn from Z alone. Invariance promises nothing under either."
        ]

    def _next_steps(self) -> list[str]:
        if self.chosen is None:
            return ["Try more steps or lower strengths."]
        if self.structure is None:
            return [
                "This graph implies no signature, so neither penalty is safe. Prefer counterfactual pairs."
            ]
        return [
            "Compare the worst case with the accuracy in training. Invariance is worth its cost only if the "
            "association of Y and Z may change.",
            f"If your own data have this structure, {self.structure}, name it to {tool('train')} for texts "
            f"or to `estimators.InvariantClassifier` for a table.",
        ]

    def _worst_case_remark(self) -> str:
        if self.family == "selection":
            return f"{WORST_SELECTION}."
        return (
            "The worst case is the lowest accuracy that a change in the confounder's distribution can bring "
            "about while the labels keep their shares."
        )

    def _path_remark(self) -> str:
        if self.training_gamma is None:
            return "No value of Z goes with any label in training, so there is no gamma to sweep."
        gammas = list(self.runs["accuracy_by_domain"].iloc[0])
        low, high = self.reachable_gammas
        moved = "selection" if self.family == "selection" else "moving the confounder"
        return (
            "Gamma, the share of units whose Z goes with their label (P(Y = Z), if both are binary), is "
            f"{self.training_gamma:.3g} in training and {gammas[0]} to {gammas[-1]} in the test domains. "
            f"Those are made by {moved}, which can take gamma from {low:.3g} to {high:.3g} while the labels "
            "keep their shares."
        )

    def _remarks(self) -> list[str]:
        source = "are exact sums over the model"
        if self.test_rows is not None:
            source = f"come from {self.test_rows:,} drawn units (exact rules need a small finite model)"
        remarks = [f"Test metrics {source}. Each seed draws its own training rows."]
        if not self._has("flip_rate"):
            remarks.append(Shape(self.model).vacuity())
        return remarks + super()._remarks()
