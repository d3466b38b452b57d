"""Statements as data: named hypotheses and a conclusion."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from cfinv.errors import unknown
from scm.theory.conditions import Condition
from scm.theory.conjectures.formulas import Reference, Unanswered, formulas_within, is_about_the_family
from scm.theory.conjectures.language import read_condition, read_hypotheses
from scm.theory.families import FAMILIES
from scm.theory.laws import Witness
from scm.theory.losses import LOSSES
from scm.theory.problem import Problem
from scm.theory.shape import Shape


class Verdict(StrEnum):
    """What one model says of one statement.

    Attributes:
        VERIFIED: The hypotheses and the conclusion hold.
        REFUTED: The hypotheses hold, and the conclusion fails.
        NOT_APPLICABLE: A hypothesis fails, or the statement speaks of something that the model lacks.
        TRIVIAL: It holds, but the only compatible domain is the training one.
        UNDECIDED: It depends on the minimax rule, which is not known closely enough to tell.
    """

    VERIFIED = "verified"
    REFUTED = "refuted"
    NOT_APPLICABLE = "not-applicable"
    TRIVIAL = "trivial"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Judgement:
    """A verdict with its evidence.

    Attributes:
        verdict: What the model says of the statement.
        unmet: The name of the hypothesis that fails, or of the condition that is undefined, if one is.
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
        hypotheses: Each is a ``Condition``, the name of one of the ``CONDITIONS``, or text in the language
            of conjectures, such as "not causal" or "independent(M, Z | Y)".
        conclusion: One more of them.
        printed: The hypotheses in the paper, where those are not enough.
        meaning: The claim as a sentence. By default it is put together from the conditions.
        after: Whose result the statement is modelled on.
        loss: The loss to use if the caller names none.
        family: The family of target domains to use if the caller names none.
    """

    name: str
    hypotheses: tuple[Condition, ...]
    conclusion: Condition
    printed: tuple[Condition, ...] | None
    meaning: str
    after: str | None
    loss: str | None
    family: str | None

    def __init__(
        self,
        name: str,
        hypotheses: Iterable[Condition | str],
        conclusion: Condition | str,
        printed: Iterable[Condition | str] | None = None,
        *,
        meaning: str | None = None,
        after: str | None = None,
        loss: str | None = None,
        family: str | None = None,
    ) -> None:
        if loss not in (None, *LOSSES):
            raise unknown("loss", loss, LOSSES)
        if family not in (None, *FAMILIES):
            raise unknown("family", family, FAMILIES)
        assumed, concluded = _conditions(hypotheses), read_condition(conclusion)
        required = (each for each in LOSSES if any(h.name == f"{each}-loss" for h in assumed))
        entries = {
            "name": name,
            "hypotheses": assumed,
            "conclusion": concluded,
            "printed": None if printed is None else _conditions(printed),
            "meaning": meaning or _in_words(assumed, concluded),
            "after": after,
            "loss": loss or next(required, None),
            "family": family,
        }
        vars(self).update(entries)

    def _assuming(self, name: str, hypotheses: Iterable[Condition]) -> "Statement":
        return Statement(name, hypotheses, self.conclusion, loss=self.loss, family=self.family)

    def as_printed(self) -> "Statement":
        return self if self.printed is None else self._assuming(f"{self.name} as printed", self.printed)

    @property
    def references(self) -> tuple[Reference, ...]:
        """The variables that its conditions name or set."""
        named = (
            each
            for formula in formulas_within(*self.hypotheses, self.conclusion)
            for each in formula.references
        )
        parts = (
            part for each in named for part in (each._replace(world=()), *(name for name, _ in each.world))
        )
        return tuple(dict.fromkeys(parts))

    def without(self, names: Sequence[str]) -> "Statement":
        """Drop some hypotheses.

        Args:
            names: Their names.

        Returns:
            The stronger statement.
        """
        own = [hypothesis.name for hypothesis in self.hypotheses]
        names = [name if name in own else _respelt(name, own) for name in names]
        for name in names:
            if name not in own:
                raise unknown(f"hypothesis of {self.name}", name, own)
        kept = [hypothesis for hypothesis in self.hypotheses if hypothesis.name not in names]
        title = f"{self.name} without {' and '.join(names)}"
        return self._assuming(title, kept) if names else self

    def unmet_in_graph(self, shape: Shape) -> Witness | None:
        # The first hypothesis that the graph alone does not imply, which serves any model, finite or not.
        for hypothesis in self.hypotheses:
            if hypothesis.graph_check is None:
                return Witness(f"no graph implies {hypothesis.name}")
            if witness := hypothesis.graph_check(shape):
                return witness
        return None

    def judge(self, problem: Problem) -> Judgement:
        doubt = None
        for hypothesis in self.hypotheses:
            if isinstance(witness := hypothesis.failure(problem), Unanswered) and witness.undecided:
                doubt = Judgement(Verdict.NOT_APPLICABLE, hypothesis.name, witness)
            elif witness:
                return Judgement(Verdict.NOT_APPLICABLE, hypothesis.name, witness)
        if isinstance(witness := self.conclusion.failure(problem), Unanswered):
            if not witness.undecided:
                return Judgement(Verdict.NOT_APPLICABLE, self.conclusion.name, witness)
            return Judgement(Verdict.UNDECIDED, witness=witness)
        if doubt:  # whether the model counts is open, which matters only if it would refute the statement
            return Judgement(Verdict.UNDECIDED, witness=doubt.witness) if witness else doubt
        if witness:
            return Judgement(Verdict.REFUTED, witness=witness)
        trivial = is_about_the_family(self.conclusion) and problem.family.is_single_point
        return Judgement(Verdict.TRIVIAL if trivial else Verdict.VERIFIED)

    def __str__(self) -> str:
        names = ", ".join(hypothesis.name for hypothesis in self.hypotheses)
        return f"{names} => {self.conclusion.name}".strip()


def _conditions(listed: Iterable[Condition | str]) -> tuple[Condition, ...]:
    members = [listed] if isinstance(listed, str) else listed
    read = (read_hypotheses(each) if isinstance(each, str) else [read_condition(each)] for each in members)
    return tuple(condition for conditions in read for condition in conditions)


def _respelt(name: str, names: Sequence[str]) -> str:
    """The one of ``names`` that differs from ``name`` only in its spaces, or else ``name``."""
    return next((each for each in names if "".join(each.split()) == "".join(name.split())), name)


def _in_words(hypotheses: Sequence[Condition], conclusion: Condition) -> str:
    *others, last = [hypothesis.text or hypothesis.name for hypothesis in hypotheses] or [""]
    condition = (
        "If " + "; ".join([*others, f"and {last}" if others else last]) + ("; then" if others else ", then")
    )
    return f"{condition if hypotheses else 'With no hypotheses,'} {conclusion.text or conclusion.name}."


#: The built-in theorems by number. Each paper's module adds its own.
THEOREMS: dict[str, Statement] = {}


def forms(statements: Iterable[Statement]) -> list[Statement]:
    """Each statement, after its printed form where that differs."""
    return [form for statement in statements for form in dict.fromkeys([statement.as_printed(), statement])]
