"""Searching random models for a counterexample."""

import contextlib
import os
import random
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError
from cfinv.io.files import write_text
from cfinv.progress import progress
from cfinv.report.plotting import BLUE, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import Listing, View
from scm.io.formulas import with_formulas
from scm.io.model_files import dumps, is_json, to_document
from scm.model import SCM, loads
from scm.theory.problem import Problem
from scm.theory.search.candidates import Candidate
from scm.theory.search.generation import design_for, random_candidate
from scm.theory.search.shrinking import complexity, shrink
from scm.theory.statements import Statement, Verdict, as_statement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COUNTEREXAMPLES_TO_SHRINK = 8  # shrinking can stall, so the best of several is kept
_MORE_MODELS_ONCE_FOUND = 600
_CHECKSUM = "\n# Checksum, by which a later search tells whether this file was edited: "


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


@dataclass(frozen=True)
class Falsification(Result):
    """A counterexample, confirmed exactly; or how far the search went, which proves nothing.

    ``met`` counts the models tried that met the hypotheses, and ``trivial`` those of them with no compatible
    domain but their own. ``stopped`` is "time" or "interrupt" if the search ended early.
    """

    found: bool
    statement: str
    claim: str
    tried: int
    met: int
    trivial: int
    stopped: str | None
    seed: int
    loss: str
    family: str | None
    witness: str | None
    model: SCM | None = field(repr=False)

    @property
    def basis(self) -> Basis:
        return Basis.EXACT if self.loss == "squared" else Basis.CERTIFIED

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"model": self.model and to_document(self.model)}

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame([super().to_dict()])

    def _confirmation(self, file: object) -> str:
        """The command that shows the counterexample as refuted."""
        assert self.model is not None
        options = "" if self.family == Problem(self.model).family_kind else f" --family {self.family}"
        options += "" if self.loss == "squared" else f" --loss {self.loss}"
        options += (
            f' --conjecture "{self.claim}"' if " without " in self.statement or "=>" in self.statement else ""
        )
        return f"cfinv verify {file}{options}"

    @staticmethod
    def check_destination(path: str | os.PathLike[str]) -> None:
        """Refuse to replace a file, unless it is empty or an earlier counterexample that is unedited."""
        content = Path(path).read_bytes() if os.path.isfile(path) else b""
        body, _, mark = content.replace(b"\r\n", b"\n").rpartition(_CHECKSUM.encode())
        if content and mark.strip() != _checksum(body).encode():
            raise CfinvError(f"{path} exists and may hold your own work; choose another name or delete it")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the counterexample as a model file, with the witness as its opening comment."""
        if self.model is None:
            raise CfinvError("no counterexample was found, so there is no model to save")
        self.check_destination(path)
        if is_json(path):
            self.model.save(path)
            return
        comment = f"A counterexample to {self.statement}: {self.witness}.\nConfirm it with:"
        text = dumps(self.model, f"{comment}\n{self._confirmation(os.path.basename(path))}")
        write_text(path, f"{text}{_CHECKSUM}{_checksum(text.encode())}\n")

    def view(self) -> View:
        early = {"time": " The time ran out.", "interrupt": " The search was interrupted.", None: ""}[
            self.stopped
        ]
        trivially = f" ({self.trivial:,} of them with no other compatible domain)" if self.trivial else ""
        counts = (
            f"Tried {self.tried:,} models (seed {self.seed}); {self.met:,} met the "
            f"hypotheses{trivially}.{early}"
        )
        if self.model is None:
            caution = (
                "Other models may still break it."
                if self.met
                else "So the statement was never put to the test."
            )
            return View(
                f"No counterexample to {self.statement} was found.",
                [f"Claim: {self.claim}.", f"{counts} {caution}"],
            )
        return View(
            f"{self.statement} is false: {self.witness}.",
            [
                f"Claim: {self.claim}.",
                Listing(dumps(self.model)),
                counts,
                f"To confirm it: {self._confirmation('MODEL')}",
            ],
        )

    def plot(self) -> "Figure":
        if self.model is not None:
            return self.model.plot()
        figure, axes = subplots(size=(6, 2.2))
        counts = {"Tried": self.tried, "Met the hypotheses": self.met, "Broke the conclusion": 0}
        axes.bar_label(axes.barh(list(counts), list(counts.values()), color=BLUE), padding=3)
        axes.invert_yaxis()
        axes.set(xlabel="Models", title="The search")
        return figure


def falsify(
    statement: Statement | str,
    *,
    as_printed: bool = False,
    drop: Sequence[str] = (),
    loss: str = "squared",
    models: int = 3000,
    seconds: float = 60.0,
    seed: int = 0,
) -> Falsification:
    """Search for a model that meets the hypotheses and breaks the conclusion, and shrink it.

    Args:
        statement: a theorem's number, a ``Statement``, or text such as "anti-causal => marginal-signature".
        as_printed: use the paper's hypotheses, not the repaired ones.
        drop: hypotheses to leave out.
        models, seconds: the search ends at whichever budget runs out first, or on Ctrl-C.
    """
    claim = as_statement(statement)
    claim = (claim.as_printed() if as_printed else claim).without([drop] if isinstance(drop, str) else drop)
    search = _Search(claim, loss, time.monotonic() + seconds)
    stopped = None
    try:
        search.run(models, seed)
    except TimeoutError:
        stopped = "time"
    except KeyboardInterrupt:
        stopped = "interrupt"
    model = family = witness = None
    if search.best is not None:
        # The verdict is that of the file as a user will read it back.
        model = loads(dumps(with_formulas(search.best.conventionally_named().model())))
        for family in dict.fromkeys([Problem(model).family_kind, search.best.family]):
            judgement = claim.judge(Problem(model, family=family, loss=loss))
            if judgement.verdict is Verdict.REFUTED:
                witness = str(judgement.witness)
                break
        else:
            raise CfinvError(f"a condition of {claim.name} gives different answers on the same model")
    counts = search.tried, search.met, search.trivial
    return Falsification(
        model is not None, claim.name, str(claim), *counts, stopped, seed, loss, family, witness, model
    )


@dataclass
class _Search:
    claim: Statement
    loss: str
    deadline: float
    tried: int = 0
    met: int = 0
    trivial: int = 0
    best: Candidate | None = None

    def verdict(self, candidate: Candidate) -> Verdict:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        return self.claim.judge(Problem(candidate.model(), family=candidate.family, loss=self.loss)).verdict

    def still_fails(self, candidate: Candidate) -> bool:
        with contextlib.suppress(CfinvError):  # an edit may leave a selection that keeps nobody
            return (
                all(candidate.size(name) > 1 for name in ("Y", "Z", candidate.confounder or "Z"))
                and self.verdict(candidate) is Verdict.REFUTED
            )
        return False

    def run(self, models: int, seed: int) -> None:
        choose = random.Random(seed).randrange
        found = 0
        with progress(None, f"Searching {self.claim.name}", models) as bar:
            while self.tried < models and found < _COUNTEREXAMPLES_TO_SHRINK:
                candidate = random_candidate(design_for(self.claim, choose), choose)
                verdict = self.verdict(candidate)
                self.tried += 1
                self.met += verdict is not Verdict.NOT_APPLICABLE
                self.trivial += verdict is Verdict.TRIVIAL
                bar.update()
                if verdict is Verdict.REFUTED:
                    found += 1
                    models = min(models, self.tried + _MORE_MODELS_ONCE_FOUND)
                    for smaller in shrink(candidate, self.still_fails):
                        self.best = smaller if self.best is None else min(self.best, smaller, key=complexity)
