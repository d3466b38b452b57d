"""Random finite models, built so that chosen hypotheses hold.

One generator serves seeded searches and Hypothesis: all its randomness comes through ``choose``.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias, TypeVar

import numpy as np

from cfinv.errors import CfinvError, unknown
from scm.theory.search.candidates import Candidate, CandidateTable
from scm.theory.statements import Statement

T = TypeVar("T")
#: Gives an integer below its argument. Smaller answers make simpler models.
Choose: TypeAlias = Callable[[int], int]
_GRAPHS = ("anti-causal", "causal", "any")


@dataclass(frozen=True)
class GeneratorSettings:
    """What a random model must satisfy. None, or False for the last four, leaves it to chance.

    Attributes:
        graph: "anti-causal", "causal", or "any" for arbitrary edges among Y, Z and the inputs.
        z_uninformative: the label of a causal model is independent of Z given the maximal invariant.
        additive: the confounder and the input act additively on the label of a causal model.
        positive: every pair (y, z) occurs in training.
    """

    graph: str | None = None
    confounded: bool | None = None
    selected: bool | None = None
    family: str | None = None
    z_uninformative: bool = False
    purely_spurious: bool = False
    additive: bool = False
    positive: bool = False

    def __post_init__(self) -> None:
        if self.graph not in (None, *_GRAPHS):
            raise unknown("graph", self.graph, _GRAPHS)
        if self.family == "confounding" and self.confounded is False:
            raise CfinvError("the confounding family needs a confounded model")

    def with_family(self, family: str | None) -> "GeneratorSettings":
        confounded = True if family == "confounding" else self.confounded
        return dataclasses.replace(self, family=family or self.family, confounded=confounded)


def designs_for(statement: Statement) -> list[GeneratorSettings]:
    """The designs that meet the statement's hypotheses. Where two conflict, the later one is met."""
    designs = []
    for choices in itertools.product(*(hypothesis.designs for hypothesis in statement.hypotheses)):
        settings = {key: value for choice in choices for key, value in choice.items()}
        family = settings.pop("family", None)
        designs.append(GeneratorSettings(**settings).with_family(family))
    return designs


def design_for(statement: Statement, choose: Choose) -> GeneratorSettings:
    designs = designs_for(statement)
    return designs[choose(len(designs))]


def random_candidate(design: GeneratorSettings, choose: Choose) -> Candidate:
    """A model with up to three inputs, two or three values for most variables, and small fractions."""
    return _RandomModel(design, choose).build()


class _RandomModel:
    def __init__(self, design: GeneratorSettings, choose: Choose) -> None:
        self.design, self.choose = design, choose
        self.noise: dict[str, tuple[Fraction, ...]] = {}
        self.tables: dict[str, CandidateTable] = {}
        self.sizes: dict[str, int] = {}
        #: For (variable, parent): the coarser value that the variable sees, for each of the parent's values.
        self.views: dict[tuple[str, str], np.ndarray] = {}

    def pick(self, *options: T) -> T:
        return options[self.choose(len(options))]

    def decide(self, wanted: bool | None) -> bool:
        return self.pick(False, True) if wanted is None else wanted

    def build(self) -> Candidate:
        design = self.design
        confounded = design.family == "confounding" or self.decide(design.confounded)
        selected = self.decide(design.selected)
        # A variable named as the confounder need not confound, and targets can still move it.
        idle = not confounded and design.family is None and self.choose(4) == 3
        # With two values, keeping P(Y) would pin the confounder's law.
        self.common = [self.add_noise("U", self.pick(3, 4))] if confounded or idle else []
        self.z_causes = [] if idle else self.common
        if confounded and design.z_uninformative:  # Y and Z see independent halves of U
            halves = (self.random_law(2) for _ in "YZ")
            self.noise["U"], self.sizes["U"] = tuple(a * b for a, b in itertools.product(*halves)), 4
            self.views["Y", "U"], self.views["Z", "U"] = np.divmod(np.arange(4), 2)
        graph = design.graph or self.pick(*_GRAPHS)
        x = {"anti-causal": self.anti_causal, "causal": self.causal, "any": self.any_graph}[graph]()
        selection = None
        if selected:
            chances = [Fraction(1), Fraction(1, 2), Fraction(1, 3), Fraction(1, 5), Fraction(3, 4)]
            chances += [] if design.positive or self.choose(3) < 2 else [Fraction(0)] * 2
            shape = self.sizes["Y"], self.sizes["Z"]
            selection = np.array([self.pick(*chances) for _ in range(math.prod(shape))]).reshape(shape)
            selection[self.first_cell()] = self.pick(*chances[:5])  # somebody must be kept
        family = design.family or (self.pick("confounding", "selection") if self.common else "selection")
        return Candidate(self.noise, self.tables, tuple(x), "U" if self.common else None, selection, family)

    def first_cell(self) -> tuple[int, int]:
        """The (y, z) of the unit whose noise is all 0."""
        values = dict.fromkeys(self.noise, 0)
        for name, (parents, table) in self.tables.items():
            values[name] = int(table[tuple(values[parent] for parent in parents)])
        return values["Y"], values["Z"]

    def random_law(self, size: int) -> tuple[Fraction, ...]:
        weights = [1 + self.choose(4) for _ in range(size)]
        return tuple(Fraction(weight, sum(weights)) for weight in weights)

    def add_noise(self, name: str, size: int) -> str:
        self.noise[name], self.sizes[name] = self.random_law(size), size
        return name

    def add_table(self, name: str, parents: Sequence[str], table: np.ndarray) -> str:
        codes = np.cumsum(np.bincount(table.ravel()) > 0) - 1  # close the gaps between values
        self.tables[name] = CandidateTable(tuple(parents), codes[table])
        self.sizes[name] = int(codes[-1]) + 1
        return name

    def function(self, name: str, parents: Sequence[str], size: int) -> np.ndarray:
        """A random table for ``name`` that is not constant, if it has two rows or more."""
        views = [self.views.get((name, parent), np.arange(self.sizes[parent])) for parent in parents]
        shape = [view.max() + 1 for view in views]
        outputs = [self.choose(size) for _ in range(math.prod(shape))]
        if len(set(outputs)) == 1:
            outputs[-1] = (outputs[-1] + 1) % size
        return np.array(outputs).reshape(shape)[np.ix_(*views)]

    def variable(
        self, name: str, parents: Sequence[str], *, noisy: bool | None = None, full: bool = False
    ) -> str:
        """A random mechanism. If ``full``, its noise can produce every value from any parents."""
        size = self.pick(2, 2, 3)
        if not parents:
            return self.add_noise(name, size)
        if full or (noisy is None and self.choose(4) == 3):
            shifted = (self.function(name, parents, size)[..., None] + np.arange(size)) % size
            return self.add_table(name, [*parents, self.add_noise(f"N{name}", size)], shifted)
        if self.decide(noisy):
            parents = [*parents, self.add_noise(f"N{name}", self.pick(2, 2, 3))]
        return self.add_table(name, parents, self.function(name, parents, size))

    def tagged_by_z(self, name: str, parents: Sequence[str]) -> np.ndarray:
        """An input that shows both Z and a bit that Z cannot change. Gives that bit by value."""
        sources = [*parents, self.add_noise(f"N{name}", 2)]
        levels = np.arange(self.sizes["Z"]).reshape(-1, *[1] * len(sources))
        self.add_table(name, ["Z", *sources], 2 * levels + self.function(name, sources, 2))
        return np.arange(self.sizes[name]) % 2

    def parts(self) -> str:
        return self.pick("WA", "WB", "WAB", "WAB", "B", "A", "AB", "W")

    def anti_causal(self) -> list[str]:
        self.variable("Y", self.common, full=self.design.positive)
        self.variable("Z", self.z_causes, full=self.design.positive)
        parts = self.parts()
        for name in parts:
            if name == "B" and (self.design.purely_spurious or self.choose(4) == 3):
                self.tagged_by_z("B", ["Y"])
            else:
                self.variable(name, {"W": "Y", "A": "Z", "B": "YZ"}[name])
        return list(parts)

    def causal(self) -> list[str]:
        design = self.design
        self.variable("Z", self.z_causes, full=design.positive)
        parts = self.parts()
        reaches = not (design.additive or design.z_uninformative) and self.choose(4) > 0
        for name in parts:
            if name == "B" and not reaches:
                self.views["Y", "B"] = self.tagged_by_z("B", [])
            else:
                noisy = False if name == "B" and design.purely_spurious else None
                self.variable(name, "" if name == "W" else "Z", noisy=noisy)
        causes = [name for name in parts if name != "A"]
        if design.additive and self.common:
            self.additive_label(causes)
        else:
            self.variable("Y", [*causes, *self.common], full=design.positive)
        return list(parts)

    def additive_label(self, causes: list[str]) -> None:
        """Y = g(causes, noise) + h(U), or a coin decides which of the two gives the label."""
        sources = [*causes, self.add_noise("NY", 2)]
        size = self.pick(2, 2, 3)
        effects = self.function("Y", sources, size)[..., None], self.function("Y", ["U"], size)
        from_input, from_confounder = np.broadcast_arrays(*effects)
        if self.choose(2):
            self.add_table("Y", [*sources, "U"], from_input + from_confounder)
        else:
            coin = self.add_noise("FromU", 2)
            self.add_table("Y", [*sources, "U", coin], np.stack([from_input, from_confounder], axis=-1))

    def any_graph(self) -> list[str]:
        parts = self.pick("W", "WA", "WB")
        waiting = ["Y", "Z", *parts]
        placed: list[str] = []
        while waiting:
            name = waiting.pop(self.choose(len(waiting)))
            parents = [parent for parent in placed if self.choose(2)]
            confounded = name in "YZ" or self.choose(4) == 3
            parents += self.z_causes if name == "Z" else self.common if confounded else []
            placed.append(self.variable(name, parents, full=self.design.positive and name in "YZ"))
        return list(parts)
