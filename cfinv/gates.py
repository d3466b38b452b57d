"""The outcome of every check that a command or an assertion can enforce."""

from abc import abstractmethod
from typing import Any

from cfinv.errors import CfinvError
from cfinv.report.results import Result
from cfinv.report.verdicts import Gate, GateVerdict

# With fewer cases, a model that fails on half of them is missed more than one time in twenty.
FEWEST_TESTED = 5


class InconclusiveError(AssertionError):
    """An assertion could not tell from the evidence whether it holds."""


def checked_share(tolerance: float) -> None:
    """Refuses a tolerance that is no share, or that would let everything pass."""
    if not 0 <= tolerance < 1:
        raise CfinvError(f"the tolerance is a share from 0 to below 1, such as 0.02; got {tolerance}")


def is_too_few(tested: int, given: int) -> bool:
    """Whether a test reached too few of the given cases to speak for the others.

    A short list that is mostly reached is a test of just those cases, and lacks no evidence.
    """
    return tested < min(FEWEST_TESTED, given / 2)


def doubt_of_few(how_few: str) -> str:
    """Why a pass is refused where ``is_too_few`` holds."""
    return f"{how_few}, which could miss even a model that fails on half of such cases; add more of them"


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
