"""The posterior that learning gives, and what it leaves open about causation."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.progress import progress
from cfinv.report.phrases import IN_WORDS, PROBABILITIES_OF_CAUSATION, counted, tool
from cfinv.report.plotting import BLUE, RED, Figure, draw_intervals, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from scm.core.distributions import build, family_name, parameters_of
from scm.core.values import assignment
from scm.io.display import numeric_frame
from scm.model import SCM
from scm.montecarlo.sampling import scalar_columns
from scm.queries.necessity import causation

if TYPE_CHECKING:
    import pandas as pd

_MODELS_SAMPLED, _DRAWS_A_MODEL = 100, 20_000
_MOST_R_HAT = 1.1
_FEWEST_EFFECTIVE_DRAWS = 50
_POSTERIOR = (
    "The posterior is what remains plausible, given the data and the prior (what was assumed before them). "
    "Each value is its mean, and square brackets hold a credible interval, which has 95% of it."
)
_DIAGNOSTICS = (
    "The sampler has mixed if its draws cover the posterior. R-hat compares their halves, and should be "
    f"under {_MOST_R_HAT}. The effective draws are how many independent ones they are worth, and should be "
    f"{_FEWEST_EFFECTIVE_DRAWS} or more. A divergence is a step that went wrong, and there should be none."
)
_UNMIXED = "The sampler did NOT mix"
_UNRELIABLE = f"{_UNMIXED}, so do not rely on these figures."
_MORE_DRAWS = "Call `scm.learn` again with more `draws=`."


def _credible(draws: np.ndarray, rows: int) -> Estimate:
    """The posterior mean with its central 95% credible interval. It rests on ``rows`` rows of data."""
    lower, upper = np.quantile(draws, [0.025, 0.975]).tolist()
    return Estimate(float(draws.mean()), lower, upper, rows)


class _PosteriorSummary(Result):
    basis = Basis.ESTIMATED

    @abstractmethod
    def _estimates(self) -> dict[str, Estimate]:
        """The credible interval of each quantity."""

    def _table(self) -> ReportTable:
        columns = ["Quantity", "Posterior mean [95% credible interval]"]
        return ReportTable("", columns, list(self._estimates().items()))

    def to_frame(self) -> "pd.DataFrame":
        return numeric_frame([{"quantity": name} | vars(each) for name, each in self._estimates().items()])


@dataclass(frozen=True)
class PosteriorCausation(_PosteriorSummary):
    """The posterior of the probabilities of causation.

    Each estimate is the posterior mean with its central 95% credible interval, and its ``n`` is the number of
    rows of data. It is NaN, shown as undefined, if the event that it conditions on is impossible.

    Attributes:
        pn: The probability of necessity.
        ps: The probability of sufficiency.
        pns: The probability of both.
        diagnosis: Whether the sampler mixed, in words.
        draws: The draws of "pn", "ps" and "pns".
    """

    pn: Estimate
    ps: Estimate
    pns: Estimate
    diagnosis: str
    draws: dict[str, np.ndarray] = field(repr=False)

    def _estimates(self) -> dict[str, Estimate]:
        return {"PN": self.pn, "PS": self.ps, "PNS": self.pns}

    def view(self) -> View:
        is_unmixed = self.diagnosis.startswith(_UNMIXED)
        answers = " ".join(f"{IN_WORDS[name]}: {estimate}." for name, estimate in self._estimates().items())
        caution = "Where data fix a quantity only up to bounds, its spread inside them reflects the prior."
        return View(
            f"Was the cause necessary or sufficient for the effect? {answers}"
            + f" {_UNRELIABLE}" * is_unmixed,
            [self._table(), caution, self.diagnosis, _DIAGNOSTICS],
            definitions=[*PROBABILITIES_OF_CAUSATION.values(), _POSTERIOR],
            next_steps=[
                *[_MORE_DRAWS] * is_unmixed,
                f"To see what the data say without a prior, use {tool('bounds')}, and draw its answer beside "
                "this one with `plot(bounds=...)`.",
            ],
        )

    def plot(self, bounds: Mapping[str, tuple[Any, Any]] | None = None) -> Figure:
        """Draw a histogram of each quantity's draws.

        Args:
            bounds: For any of "pn", "ps" and "pns", limits to draw beside the draws.

        Returns:
            The matplotlib figure.
        """
        figure, panels = subplots(1, 3, size=(9, 2.8))
        for axes, (name, draws) in zip(panels, self.draws.items(), strict=True):
            axes.hist(draws[~np.isnan(draws)], bins=np.linspace(0, 1, 51), color=BLUE)
            axes.set(xlabel=IN_WORDS[name.upper()], ylabel="Posterior draws")
            for end in (bounds or {}).get(name, ()):
                axes.axvline(float(end), color=RED, linestyle="--")
                axes.set_title("Dashed: the bounds", fontsize="medium")
        return figure


@dataclass(frozen=True)
class Posterior(_PosteriorSummary):
    """The posterior of a model's probabilities, as draws from NUTS.

    Its intervals are central 95% credible intervals, and their ``n`` is ``rows``.

    Attributes:
        rows: How many units the data hold.
        r_hat: The largest split R-hat.
        effective_draws: The smallest effective sample size.
        divergences: How many trajectories diverged.
        draws: For each learned noise, its probabilities, of shape (draws, values).
        model: The model.
        parameters: The draws of each shared parameter, and of each continuous noise's, such as "E.scale".
        notes: Which cells of the data were read as a value that the model spells otherwise.
    """

    rows: int
    r_hat: float
    effective_draws: float
    divergences: int
    draws: dict[str, np.ndarray] = field(repr=False)
    model: SCM = field(repr=False)
    parameters: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return self.r_hat < _MOST_R_HAT and self.effective_draws >= _FEWEST_EFFECTIVE_DRAWS

    def _diagnosis(self) -> str:
        verdict = "The sampler mixed" if self.converged else f"{_UNMIXED}, so ask for more draws"
        counts = f"{self.effective_draws:.0f} effective draws, {self.divergences} divergences"
        return f"{verdict}: R-hat {self.r_hat:.3f}, {counts}."

    def _estimates(self) -> dict[str, Estimate]:
        return {
            f"P({assignment([name], [value])})": _credible(column, self.rows)
            for name, draws in self.draws.items()
            for value, column in zip(self.model.values(name), draws.T, strict=True)
        } | {name: _credible(column, self.rows) for name, column in scalar_columns(self.parameters).items()}

    def model_at(self, draw: int) -> SCM:
        """The model under one draw from the posterior.

        Args:
            draw: The draw's position.

        Returns:
            A copy with those probabilities, in which each shared parameter is a constant.
        """
        model, noise = self.model, {name: laws[draw].tolist() for name, laws in self.draws.items()}
        for name, law in model.noise.items():
            if (family := family_name(law)) and f"{name}.{next(iter(parameters_of(law)))}" in self.parameters:
                noise[name] = build(
                    family, {key: self.parameters[f"{name}.{key}"][draw] for key in parameters_of(law)}
                )
            elif name in self.parameters:
                noise[name] = _constant_noise(self.parameters[name][draw])
        return model.replace(noise=noise)

    def causation(self, cause: str, effect: str, **options: Any) -> PosteriorCausation:
        """Compute PN, PS and PNS for every draw: exactly, or on a continuous model by sampling 100 of them.

        Args:
            cause: The variable to intervene on.
            effect: The outcome.
            **options: Those of ``scm.causation``.

        Returns:
            Their posterior.
        """
        if self.model.is_finite:
            each = causation(self.model, cause, effect, noise=self.draws, **options)
            draws = {"pn": each.pn, "ps": each.ps, "pns": each.pns}
        else:
            total = len(next(iter((self.draws | self.parameters).values())))
            found = [
                causation(
                    self.model_at(draw), cause, effect, **{"draws": _DRAWS_A_MODEL, "seed": draw} | options
                )
                for draw in progress(range(0, total, max(total // _MODELS_SAMPLED, 1)), "Causation")
            ]
            draws = {
                name: np.array([getattr(each, name) for each in found], float) for name in ("pn", "ps", "pns")
            }
        pn, ps, pns = (_credible(values, self.rows) for values in draws.values())
        return PosteriorCausation(pn, ps, pns, self._diagnosis(), draws)

    def view(self) -> View:
        learned = f"The model was learned from {counted(self.rows, 'row')}."
        return View(
            f"{learned} {'The sampler mixed.' if self.converged else _UNRELIABLE}",
            [self._table(), *self.notes, self._diagnosis(), _DIAGNOSTICS],
            definitions=[_POSTERIOR],
            next_steps=[
                *[_MORE_DRAWS] * (not self.converged),
                "`causation(cause, effect)` carries this uncertainty over to necessity and sufficiency, and "
                "`model_at(draw)` gives a model for any other question.",
            ],
        )

    def plot(self) -> Figure:
        estimates = self._estimates()
        figure, axes = subplots(size=(6, 1.2 + 0.3 * len(estimates)))
        draw_intervals(axes, list(estimates), list(estimates.values()))
        axes.set(xlim=None if self.parameters else (0, 1), xlabel="Posterior mean and 95% credible interval")
        return figure


def _constant_noise(value: np.ndarray) -> Any:
    import pyro.distributions as dist
    import torch

    return dist.Delta(torch.tensor(value), event_dim=value.ndim)
