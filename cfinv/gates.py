"""The outcome of every check that a command or an assertion can enforce."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from cfinv.errors import CfinvError
from cfinv.report.results import Result


class GateVerdict(StrEnum):
    """The three outcomes of a gate. Too little evidence is ``inconclusive``, and never ``passed``."""

    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"


class InconclusiveError(AssertionError):
    """An assertion could not tell from the evidence whether it holds."""


@dataclass(frozen=True)
class Gate:
    """A verdict, and the reason for it as a clause."""

    verdict: GateVerdict
    reason: str

    @classmethod
    def decide(cls, *, failed: str | None, inconclusive: str | None, passed: str) -> "Gate":
        """The first of the three outcomes that has a reason."""
        if failed:
            return cls(GateVerdict.FAILED, failed)
        return (
            cls(GateVerdict.INCONCLUSIVE, inconclusive) if inconclusive else cls(GateVerdict.PASSED, passed)
        )

    @staticmethod
    def worst(gates: Iterable["Gate"]) -> "Gate":
        """The first that failed, or else the first that is inconclusive, or else the first."""
        return max(gates, key=lambda gate: list(GateVerdict).index(gate.verdict))

    def __str__(self) -> str:
        return f"{self.verdict.title()}: {self.reason}"


def checked_share(tolerance: float) -> None:
    """Refuses a tolerance that is no share, or that would let everything pass."""
    if not 0 <= tolerance < 1:
        raise CfinvError(f"the tolerance is a share from 0 to below 1, such as 0.02; got {tolerance}")


class Gated(Result):
    """A result that ``--check`` can enforce. Its JSON has ``verdict`` and ``reason``."""

    @property
    @abstractmethod
    def gate(self) -> Gate:
        """The verdict with its reason."""

    @property
    def verdict(self) -> GateVerdict:
        """``passed``, ``failed`` or ``inconclusive``."""
        return self.gate.verdict

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        return self.gate.reason

    @property
    def passed(self) -> bool:
        """Whether the verdict is ``passed``."""
        return self.verdict is GateVerdict.PASSED

    def enforce(self) -> None:
        """Raises AssertionError, with the report, unless it passed; InconclusiveError if it cannot tell."""
        __tracebackhide__ = True
        if not self.passed:
            kind = AssertionError if self.verdict is GateVerdict.FAILED else InconclusiveError
            raise kind(f"{self.gate}\n{self}")

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict.value, "reason": self.reason} | super().to_dict()
