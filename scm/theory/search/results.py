"""What a search for counterexamples found."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError, option
from cfinv.gates import Gate
from cfinv.io.files import write_text
from cfinv.io.outputs import write_output
from cfinv.report.plotting import BLUE, RED, Figure
from cfinv.report.views import Listing, ReportTable, View
from scm.io.display import numeric_frame, stacked_bars
from scm.io.model_files import dumps, is_json, to_document
from scm.model import SCM
from scm.theory.problem import Problem
from scm.theory.summaries import GatedUnderLoss

if TYPE_CHECKING:
    import pandas as pd

#: Fewer would miss, over one time in twenty, a claim that a quarter of all models break.
_FEWEST_TESTS = 11


@dataclass(frozen=True)
class Falsification(GatedUnderLoss):
    """A counterexample, confirmed exactly; or how far the search went, which proves nothing.

    The gate fails on a counterexample. It is inconclusive if the search was cut short, or if fewer than 11
    models put the statement to the test, by meeting its hypotheses without being trivial.

    Attributes:
        found: Whether there is a counterexample.
        statement: The statement's name.
        claim: Its hypotheses and conclusion.
        tried: How many models were tried.
        met: How many of them met the hypotheses.
        trivial: How many of those had no compatible domain but their own.
        stopped: "time" or "interrupt", if the search ended early.
        seed: The seed of the models.
        loss: "squared" or "cross-entropy".
        family: The family of target domains in which the counterexample works.
        witness: Why the conclusion fails there.
        model: The counterexample.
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
    def gate(self) -> Gate:
        tests, doubt = self.met - self.trivial, None
        tested = f"{tests:,} models put {self.statement} to the test"
        if self.stopped == "time":
            doubt = f"the time ran out when {tested}; raise {option('seconds')} or lower {option('models')}"
        elif self.stopped:
            doubt = f"the search was interrupted when {tested}"
        elif tests < _FEWEST_TESTS:
            doubt = f"only {tested}, and a pass needs {_FEWEST_TESTS}"
        failed = f"{self.statement} has a counterexample" if self.found else None
        return Gate.decide(failed=failed, inconclusive=doubt, passed=f"{tested}, and none broke it")

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"model": self.model and to_document(self.model)}

    def to_frame(self) -> "pd.DataFrame":
        return numeric_frame([super().to_dict()])

    def _confirmation(self, file: object) -> str:
        """The command that shows the counterexample as refuted."""
        assert self.model is not None
        options = "" if self.family == Problem(self.model).family_kind else f" --family {self.family}"
        options += "" if self.loss == "squared" else f" --loss {self.loss}"
        if " without " in self.statement or "=>" in self.statement:
            options += f' --conjecture "{self.claim}"'
        return f"cfinv verify {file}{options}"

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the counterexample as a model file, with the witness as its opening comment.

        Args:
            path: A TOML or JSON file.
            force: Replace a file that is not an earlier, unedited counterexample.
        """
        if self.model is None:
            raise CfinvError("no counterexample was found, so there is no model to save")
        comment = f"A counterexample to {self.statement}: {self.witness}.\nConfirm it with:"
        text = dumps(self.model, f"{comment}\n{self._confirmation(os.path.basename(path))}")
        write_output(path, self.model.save if is_json(path) else partial(write_text, text=text), force)

    def view(self) -> View:
        trivial = f" ({self.trivial:,} of them with no other compatible domain)" if self.trivial else ""
        counts = f"Tried {self.tried:,} models (seed {self.seed}); {self.met:,} met the hypotheses{trivial}."
        claim = f"Claim: {self.claim}."
        if self.model is None:
            sections = [claim, f"{counts} Other models may still break it.", f"{self.gate}."]
            return View(f"No counterexample to {self.statement} was found.", sections)
        counts += " The search was cut short, so a smaller one may exist." * bool(self.stopped)
        file, confirm = Listing(dumps(self.model)), f"To confirm it: {self._confirmation('MODEL')}"
        return View(f"{self.statement} is false: {self.witness}.", [claim, file, counts, confirm])

    def plot(self) -> Figure:
        if self.model is not None:
            return self.model.plot()
        stages = ["Tried", "Met the hypotheses", "Broke the conclusion"]
        return stacked_bars(
            stages, {"Models": [self.tried, self.met, 0]}, xlabel="Models", title="The search"
        )


@dataclass(frozen=True)
class Ablation(GatedUnderLoss):
    """Why each hypothesis is there: a search for a counterexample with each dropped in turn.

    The gate is the worst of the searches' gates.

    Attributes:
        searches: One search for each hypothesis of each theorem.
        loss: "squared" or "cross-entropy".
    """

    searches: list[Falsification]
    loss: str

    json_properties = ("found", "tried")

    @property
    def found(self) -> bool:
        return any(search.found for search in self.searches)

    @property
    def tried(self) -> int:
        return sum(search.tried for search in self.searches)

    @property
    def gate(self) -> Gate:
        return Gate.worst(search.gate for search in self.searches)

    def to_frame(self) -> "pd.DataFrame":
        return numeric_frame([search.to_dict() for search in self.searches]).drop(columns="model")

    def view(self) -> View:
        rows = [
            (
                *search.statement.split(" without "),
                _one_line(search.model, search.family) if search.model else "none found",
                search.witness or f"{search.tried:,} tried, {search.met:,} met the other hypotheses",
            )
            for search in self.searches
        ]
        found = sum(search.found for search in self.searches)
        table = ReportTable("", ["Statement", "Dropped", "Counterexample", "Witness"], rows)
        note = f'Seed {self.searches[0].seed}, {self.loss} loss. "None found" proves nothing.'
        note += " Some searches were cut short." * any(search.stopped for search in self.searches)
        return View(f"{found} of {len(rows)} hypotheses have a counterexample when dropped.", [table, note])

    def plot(self) -> Figure:
        labels = {True: "Counterexample found", False: "None found"}
        parts = {labels[found]: [s.met * (s.found == found) for s in self.searches] for found in labels}
        names = [search.statement for search in self.searches]
        titles = {"xlabel": "Models that met the other hypotheses", "title": "Dropping each hypothesis"}
        return stacked_bars(names, parts, (RED, BLUE), xscale="symlog", **titles)


def _one_line(model: SCM, family: str | None) -> str:
    document = to_document(model)
    roles = document["roles"]
    parts = [f"{name} ~ ({', '.join(law)})" for name, law in document["noise"].items()]
    parts += [f"{name} = {equation}" for name, equation in document["equations"].items()]
    parts.append(f"X = ({', '.join(roles['x'])})")
    parts += [f"selection {roles['selection']}".replace("'", "")] if "selection" in roles else []
    return "; ".join(parts + [f"targets move {roles.get('confounder')}"] * (family == "confounding"))
