"""What a search for counterexamples found."""

import json
import os
import re
import shlex
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError, option, worded
from cfinv.io.files import write_text
from cfinv.io.outputs import write_output
from cfinv.report.phrases import counted
from cfinv.report.plotting import BLUE, RED, Figure
from cfinv.report.verdicts import Gate
from cfinv.report.views import Listing, ReportTable, View
from scm.io.conjecture_files import conjecture_section
from scm.io.display import numeric_frame, stacked_bars
from scm.io.model_files import CONJECTURE, dumps, is_json, to_document
from scm.model import SCM
from scm.theory.problem import Problem
from scm.theory.search.coverage import ShapeCount, coverage_sections
from scm.theory.statements import THEOREMS
from scm.theory.summaries import FEWEST_TESTS, GatedUnderLoss
from scm.theory.wording import glossary, hypothesis_in_words, title

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Falsification(GatedUnderLoss):
    """A counterexample, confirmed exactly; or how far the search went, which proves nothing.

    The gate fails on a counterexample. It is inconclusive if the search was cut short, if a model was
    undecided, or if fewer than 11 models put the statement to the test, by meeting its hypotheses without
    being trivial.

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
        meaning: The claim as a sentence.
        after: Whose result the claim is modelled on.
        undecided: How many of the models that met the hypotheses could not be judged.
        undefined: On how many others a condition had no meaning, as a balanced domain has none if some label
            never occurs with some value of Z.
        first_unanswered: The reason for one of those.
        shapes: For each shape of model, how many were tried and how many put the statement to the test.
        conjecture: The entries that name the claim in a file, unless it has a condition written in Python.
        saved_to: The file to which the search wrote the counterexample, if it wrote one.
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
    meaning: str
    after: str | None
    undecided: int
    undefined: int
    first_unanswered: str | None
    shapes: dict[str, ShapeCount]
    conjecture: dict[str, str] | None = field(repr=False)
    saved_to: str | None = field(default=None, repr=False)

    json_properties = ("tested",)

    @property
    def tested(self) -> int:
        """How many models put the statement to the test."""
        return self.met - self.trivial - self.undecided

    @property
    def gate(self) -> Gate:
        tests, doubt = self.tested, None
        tested = f"{counted(tests, 'model')} put {self.statement} to the test"
        if self.stopped == "time":
            doubt = f"the time ran out when {tested}; raise {option('seconds')} or lower {option('models')}"
        elif self.stopped:
            doubt = f"the search was interrupted when {tested}"
        elif self.undecided:
            doubt = f"{tested}, but {self.undecided:,} more could not be judged"
        elif tests < FEWEST_TESTS:
            doubt = f"only {tested}, and a pass needs {FEWEST_TESTS}"
        failed = f"{self.statement} has a counterexample" if self.found else None
        return Gate.decide(failed=failed, inconclusive=doubt, passed=f"{tested}, and none broke it")

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"model": self.model and to_document(self.model)}

    def to_frame(self) -> "pd.DataFrame":
        return numeric_frame([super().to_dict()]).drop(columns="shapes")

    def _carried(self) -> dict[str, str]:
        """The file's ``[conjecture]`` section: all that ``verify`` needs to show the model as refuted."""
        assert self.model is not None and self.family is not None
        settings = {} if self.loss == "squared" else {"loss": self.loss}
        settings |= {} if self.family == Problem(self.model).family_kind else {"family": self.family}
        if self.conjecture is None or (self.conjecture["claim"] in THEOREMS and not settings):
            return {}
        return self.conjecture | settings

    def _confirmation(self, file: object) -> str:
        if self.conjecture is None:
            settings = f"family={self.family!r}, loss={self.loss!r}"
            return f"scm.verify({file!r}, conjectures=[statement], {settings})"
        return f"cfinv verify {shlex.quote(str(file))}"

    def _as_toml(self, comment: str = "") -> str:
        assert self.model is not None
        carried = self._carried()
        return dumps(self.model, comment) + (f"\n{conjecture_section(carried)}" if carried else "")

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Write the counterexample as a model file that carries its conjecture, for ``verify`` to confirm.

        Args:
            path: A TOML or JSON file.
            force: Replace a file that is not an earlier, unedited counterexample.
        """
        if self.model is None:
            raise CfinvError("no counterexample was found, so there is no model to save")
        if is_json(path):
            carried = {CONJECTURE: entries} if (entries := self._carried()) else {}
            text = json.dumps(to_document(self.model) | carried, indent=2) + "\n"
        else:
            comment = f"A counterexample to {self.statement}: {self.witness}.\nConfirm it with:"
            text = self._as_toml(f"{comment}\n{self._confirmation(os.path.basename(path))}")
        write_output(path, partial(write_text, text=text), force)

    def _headline(self) -> str:
        name = title(self.statement, self.claim)
        if self.found:
            return f"{name} is false: a model meets its hypotheses and breaks its conclusion."
        if not self.tested:
            return f"{name} was not tested: none of the {self.tried:,} models tried put it to the test."
        return (
            f"{name} held in the {counted(self.tested, 'small random model')} that put it to the test. No "
            "counterexample was found, which does not show that it is true."
        )

    def _counts(self) -> str:
        trivial = f" ({self.trivial:,} of them with no other compatible domain)" if self.trivial else ""
        loss = "" if self.loss == "squared" else ", cross entropy"
        counts = f"Tried {counted(self.tried, 'model')} (seed {self.seed}{loss}); "
        counts += f"{self.met:,} met the hypotheses{trivial}."
        counts += f" In {self.undecided:,} of those it could not be judged." * bool(self.undecided)
        counts += f" In {self.undefined:,} others a condition was undefined." * bool(self.undefined)
        return counts + f" For example, {self.first_unanswered}." * bool(self.first_unanswered)

    def view(self) -> View:
        source = f", our own statement after {self.after}," if self.after else ""
        claim = f"In the language of conjectures: {self.claim.removeprefix('=> ')}"
        terms = [
            f"What it claims{source.rstrip(',')}: {self.meaning}",
            *glossary(f"{self.statement} {self.meaning} {self.claim} {self.witness}"),
        ]
        if re.search(r"\b[WABUS]\b", self.claim):
            terms.append(
                "In the random models, U is the confounder, S marks the units that are kept, and W, A and "
                "B are inputs. In the paper's two graphs Z does not affect W, A depends on Z alone, and no "
                "input affects another. A model of yours may use those names otherwise."
            )
        if self.model is None:
            sections = [claim, self._counts(), *coverage_sections(self.shapes)]
            steps = [
                f"A rarer counterexample may exist. Search longer with `{option('models')}` and "
                f"`{option('seconds')}`, or with another `{option('seed')}`.",
                "If the conclusion is an equality or an independence, a symbolic check may settle it"
                + worded(".", ": `cfinv verify --symbolic`."),
            ]
            return View(self._headline(), sections, definitions=terms, next_steps=steps, gate=self.gate)
        cut = " The search was cut short, so a smaller one may exist." * bool(self.stopped)
        found = f"The smallest counterexample found is below. In it, {self.witness}."
        confirm = (
            f"To confirm it, write it to a file with `{option('out')}` and run: "
            f"`{self._confirmation('MODEL')}`"
        )
        if self.saved_to:
            confirm = f"It was written to {self.saved_to}. To confirm it, run: "
            confirm += f"`{self._confirmation(self.saved_to)}`"
        return View(
            self._headline(),
            [claim, found, Listing(self._as_toml()), self._counts() + cut],
            definitions=terms,
            next_steps=[
                confirm,
                "To repair the claim, add a hypothesis that rules this model out, and search again.",
            ],
            gate=self.gate,
        )

    def figures(self) -> list[Figure]:
        """The figures of the HTML report, apart from the model's graph, which every report draws."""
        return [] if self.model is not None else [self.plot()]

    def plot(self) -> Figure:
        if self.model is not None:
            return self.model.plot()
        stages = ["Tried", "Met the hypotheses", "Put it to the test", "Broke the conclusion"]
        return stacked_bars(
            stages, {"Models": [self.tried, self.met, self.tested, 0]}, xlabel="Models", title="The search"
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
        return numeric_frame([search.to_dict() for search in self.searches]).drop(columns=["model", "shapes"])

    def view(self) -> View:
        rows = [
            (
                *search.statement.split(" without "),
                one_line(search.model, search.family) if search.model else "none found",
                search.witness or f"{search.tried:,} tried, {search.met:,} met the other hypotheses",
            )
            for search in self.searches
        ]
        found = sum(search.found for search in self.searches)
        table = ReportTable("Each search", ["Statement", "Dropped", "Counterexample", "Witness"], rows)
        dropped = [(name, hypothesis_in_words(name)) for name in dict.fromkeys(row[1] for row in rows)]
        hypotheses = ReportTable("The hypotheses", ["Name", "It says that"], dropped)
        notation = (
            "In a counterexample, W ~ (1/2, 1/2) gives the chances of W's values 0, 1 and so on, & means "
            "and, and ^ means exclusive or. The witness is the numbers that break the conclusion."
        )
        note = f'Seed {self.searches[0].seed}, {self.loss} loss. "None found" proves nothing.'
        note += " Some searches were cut short." * any(search.stopped for search in self.searches)
        meaning = (
            "Each hypothesis of each theorem is dropped in turn. A counterexample is a model that meets the "
            "others and breaks the conclusion, so it shows that the hypothesis is needed. Here a failure is "
            "the expected verdict."
        )
        return View(
            f"{found} of {len(rows)} hypotheses have a counterexample when dropped.",
            [hypotheses, notation, table, note],
            definitions=[meaning, *glossary(" ".join(search.witness or "" for search in self.searches))],
            next_steps=[
                f"To get one as a model file, search for that statement with `{option('drop')}` and "
                f"`{option('out')}`."
            ],
            gate=self.gate,
        )

    def plot(self) -> Figure:
        labels = {True: "Counterexample found", False: "None found"}
        parts = {labels[found]: [s.met * (s.found == found) for s in self.searches] for found in labels}
        names = [search.statement for search in self.searches]
        titles = {"xlabel": "Models that met the other hypotheses", "title": "Dropping each hypothesis"}
        return stacked_bars(names, parts, (RED, BLUE), xscale="symlog", **titles)


def one_line(model: SCM, family: str | None) -> str:
    document = to_document(model)
    roles = document["roles"]
    parts = [f"{name} ~ ({', '.join(law)})" for name, law in document["noise"].items()]
    parts += [f"{name} = {equation}" for name, equation in document["equations"].items()]
    parts.append(f"X = ({', '.join(roles['x'])})")
    parts += [] if isinstance(roles["z"], str) else [f"Z = ({', '.join(roles['z'])})"]
    parts += [f"selection {roles['selection']}".replace("'", "")] if "selection" in roles else []
    return "; ".join(parts + [f"targets move {roles.get('confounder')}"] * (family == "confounding"))
