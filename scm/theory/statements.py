"""Statements as data: named hypotheses and a conclusion."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from cfinv.errors import CfinvError, unknown
from scm.theory.conditions import ABOUT_THE_FAMILY, Condition, as_condition
from scm.theory.laws import Witness
from scm.theory.problem import Problem
from scm.theory.shape import Shape


class Verdict(StrEnum):
    """What one model says of one statement.

    Attributes:
        VERIFIED: The hypotheses and the conclusion hold.
        REFUTED: The hypotheses hold, and the conclusion fails.
        NOT_APPLICABLE: A hypothesis fails.
        TRIVIAL: It holds, but the only compatible domain is the training one.
    """

    VERIFIED = "verified"
    REFUTED = "refuted"
    NOT_APPLICABLE = "not-applicable"
    TRIVIAL = "trivial"


@dataclass(frozen=True)
class Judgement:
    """A verdict with its evidence.

    Attributes:
        verdict: What the model says of the statement.
        unmet: The name of the hypothesis that fails, if one does.
        witness: Why that hypothesis, or the conclusion, fails.
    """

    verdict: Verdict
    unmet: str | None = None
    witness: Witness | None = None


@dataclass(frozen=True, init=False)
class Statement:
    """A theorem or a conjecture: if every hypothesis holds, so does the conclusion.

    Args:
        name: What results call it.
        hypotheses: Each is a ``Condition``, or the name of one of the ``CONDITIONS``.
        conclusion: One more of them.
        printed: The hypotheses in the paper, where those are not enough.
    """

    name: str
    hypotheses: tuple[Condition, ...]
    conclusion: Condition
    printed: tuple[Condition, ...] | None

    def __init__(
        self,
        name: str,
        hypotheses: Iterable[Condition | str],
        conclusion: Condition | str,
        printed: Iterable[Condition | str] | None = None,
    ) -> None:
        listed = [hypotheses] if isinstance(hypotheses, str) else hypotheses
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "hypotheses", tuple(map(as_condition, listed)))
        object.__setattr__(self, "conclusion", as_condition(conclusion))
        object.__setattr__(self, "printed", None if printed is None else tuple(map(as_condition, printed)))

    def as_printed(self) -> "Statement":
        if self.printed is None:
            return self
        return Statement(f"{self.name} as printed", self.printed, self.conclusion)

    def without(self, names: Sequence[str]) -> "Statement":
        """Drop some hypotheses.

        Args:
            names: Their names.

        Returns:
            The stronger statement.
        """
        own = [hypothesis.name for hypothesis in self.hypotheses]
        for name in names:
            if name not in own:
                raise unknown(f"hypothesis of {self.name}", name, own)
        kept = [hypothesis for hypothesis in self.hypotheses if hypothesis.name not in names]
        title = f"{self.name} without {' and '.join(names)}"
        return Statement(title, kept, self.conclusion) if names else self

    def unmet_in_graph(self, shape: Shape) -> Witness | None:
        # The first hypothesis that the graph alone does not imply, which serves any model, finite or not.
        for hypothesis in self.hypotheses:
            if hypothesis.graph_check is None:
                return Witness(f"no graph implies {hypothesis.name}")
            if witness := hypothesis.graph_check(shape):
                return witness
        return None

    def judge(self, problem: Problem) -> Judgement:
        for hypothesis in self.hypotheses:
            if witness := hypothesis.failure(problem):
                return Judgement(Verdict.NOT_APPLICABLE, hypothesis.name, witness)
        if witness := self.conclusion.failure(problem):
            return Judgement(Verdict.REFUTED, witness=witness)
        trivial = self.conclusion in ABOUT_THE_FAMILY and problem.family.is_single_point
        return Judgement(Verdict.TRIVIAL if trivial else Verdict.VERIFIED)

    def __str__(self) -> str:
        names = ", ".join(hypothesis.name for hypothesis in self.hypotheses)
        return f"{names} => {self.conclusion.name}".strip()


#: The built-in theorems by number. Each paper's module adds its own.
THEOREMS: dict[str, Statement] = {}


def as_statement(statement: Statement | str) -> Statement:
    """A theorem by its number, or a conjecture written as "hypothesis, hypothesis => conclusion"."""
    if isinstance(statement, Statement):
        return statement
    if "=>" in statement:
        hypotheses, _, conclusion = statement.partition("=>")
        return Statement(statement.strip(), hypotheses.replace(",", " ").split(), conclusion.strip())
    if statement not in THEOREMS:
        refusal = unknown("statement", statement, THEOREMS)
        raise CfinvError(f"{refusal}; or write 'hypothesis, ... => conclusion'")
    return THEOREMS[statement]


def with_conjectures(conjectures: Iterable[Statement | str]) -> list[Statement]:
    """The theorems, then the user's statements."""
    listed = [conjectures] if isinstance(conjectures, str | Statement) else conjectures
    statements = [*THEOREMS.values(), *map(as_statement, listed)]
    if len({statement.name for statement in statements}) < len(statements):
        raise CfinvError("each conjecture needs a name of its own")
    return statements


def forms(statements: Iterable[Statement]) -> list[Statement]:
    """Each statement, after its printed form where that differs."""
    return [form for statement in statements for form in dict.fromkeys([statement.as_printed(), statement])]
