"""What the results of both experiments share: runs by seed, and a verdict on each claimed direction."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfinv.errors import option
from cfinv.report.phrases import tool
from cfinv.report.results import Basis, Result, jsonable
from cfinv.report.views import ReportTable
from cfinv.stats import Estimate, mean

FEATURES = (
    'The task is to say whether one sentence follows from another. "!!" is a marker added to some pairs, '
    "which the label does not need. Overlap is the share of words that the two have in common, which it does "
    "need."
)


@dataclass(frozen=True)
class ClaimedDirection:
    claim: str
    difference: Estimate
    verdict: str


@dataclass(frozen=True, eq=False)
class JoshiResult(Result):
    """``runs`` has a row for each seed and condition. Every seed draws its own split, samples and weights."""

    title: str
    runs: pd.DataFrame

    basis = Basis.ESTIMATED

    @abstractmethod
    def differences(self) -> dict[str, pd.Series]:
        """Each expected direction, with each seed's value of a difference that it says is positive."""

    def directions(self) -> list[ClaimedDirection]:
        """A direction is reproduced if its whole interval is above 0, and reversed if it is below."""
        directions = []
        for claim, values in self.differences().items():
            found = mean(values)
            verdict = "reproduced" if found.lower > 0 else "reversed" if found.upper < 0 else "undecided"
            directions.append(ClaimedDirection(claim, found, verdict))
        return directions

    def directions_table(self) -> ReportTable:
        rows = [(each.claim, f"{each.difference:.3f}", each.verdict) for each in self.directions()]
        return ReportTable(
            "What the paper expects; the difference is positive if it is right",
            ("claim", "difference", "verdict"),
            rows,
        )

    def next_steps(self) -> list[str]:
        """What the experiment means for a model of one's own."""
        more = f"More `{option('seeds')}` may settle the claims that are undecided."
        return [
            f"Before you remove a feature from a model of your own, ask {tool('features')} whether the label "
            "needs it.",
            *[more] * any(each.verdict == "undecided" for each in self.directions()),
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"directions": jsonable(self.directions())}

    def to_frame(self) -> pd.DataFrame:
        return self.runs

    def by_seed(self, **condition: object) -> pd.DataFrame:
        """The runs of one condition."""
        chosen = (self.runs[list(condition)] == pd.Series(condition)).all(axis=1)
        return self.runs[chosen].set_index("seed")

    @property
    def method(self) -> str:
        seeds = self.runs["seed"].nunique()
        spread = (
            f"Means over {seeds} seeds, with 95% t intervals" if seeds > 1 else "One seed, so no intervals"
        )
        return f"{self.title}. {spread}."
