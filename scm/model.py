"""The one model object: tables for exact queries, a sampler, a Pyro program, a graph and a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfinv.errors import located
from cfinv.report.plotting import Figure
from scm.core.model import CausalModel
from scm.core.values import Value, Variable
from scm.exact.queries import Event, Query, distribution, expectation
from scm.io.model_files import is_json, parse_sections, read_model_file, save

if TYPE_CHECKING:
    import networkx as nx

    from scm.montecarlo.sampling import Sample


class SCM(CausalModel):
    """A structural causal model: independent noise and deterministic equations.

    A counterfactual is the same noise under another intervention. Calling the model runs it as a Pyro
    program. Queries, samples and d-separation describe the units that selection keeps, unless
    ``selected=False``.

    Args:
        noise: For each name, a list of probabilities (entry k is that of the value k), a mapping from
            values to probabilities, or a Pyro distribution.
        equations: For each name, an expression, a ``Table``, or a function whose parameters name its
            parents. A function gets plain values if all its parents are finite, and tensors otherwise.
        roles: A ``Roles``, or a mapping with its keys.

    References:
        Pearl (2009), Causality, second edition, chapter 7.
    """

    def query(self, event: Event, given: Event | None = None, *, selected: bool = True) -> Query:
        """Plan P(event | given) once, to evaluate it under many sets of probabilities.

        Args:
            event: As in ``probability``.
            given: The evidence, in the same forms.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            A function of the noise's probabilities.
        """
        return Query(self, event, given, selected)

    def probability(self, event: Event, given: Event | None = None, *, selected: bool = True) -> Any:
        """The exact probability of a counterfactual event, which may span any number of worlds.

        Args:
            event: An expression that is true or false, such as ``"Y(X=1) == 1 and Y(X=0) == 0"``, or a
                mapping from variables (names, or ``scm.at``) to values.
            given: The evidence, in the same forms.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            P(event | given): a Fraction, a float or a sympy expression, as the model's probabilities are.
        """
        return self.query(event, given, selected=selected)()

    def expectation(
        self, expression: str | Variable, given: Event | None = None, *, selected: bool = True
    ) -> Any:
        """The exact mean of an expression over any number of worlds, such as an average treatment effect.

        Args:
            expression: An expression whose values are numbers, such as ``"Y(X=1) - Y(X=0)"``, or a variable.
            given: The evidence, as in ``probability``.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            E[expression | given]: a Fraction, a float or a sympy expression, as the probabilities are.
        """
        return expectation(self, expression, given, selected)

    def distribution(
        self, variables: Sequence[str | Variable], given: Event | None = None, *, selected: bool = True
    ) -> dict[tuple[Value, ...], Any]:
        """The exact joint law of some variables, each in its own world.

        Args:
            variables: Names, text such as "Y(X=1)", or ``scm.at``.
            given: The evidence, as in ``probability``.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            The probability of each tuple of values. Those of probability 0 are left out.
        """
        return distribution(self, variables, given, selected)

    def sample(
        self,
        n: int,
        *,
        worlds: Sequence[Mapping[str, Any]] = (),
        variables: Sequence[str] | None = None,
        seed: int = 0,
        selected: bool = True,
    ) -> "Sample":
        """Draw units, each in the factual world and, with the same noise, in counterfactual ones.

        Args:
            n: How many units.
            worlds: The interventions of each counterfactual world.
            variables: What the sample holds; by default, every variable and the noise.
            seed: The same seed gives the same units.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            An array for each variable in each world.
        """
        from scm.montecarlo.sampling import sample

        return sample(self, n, worlds, list(self.order) if variables is None else variables, seed, selected)

    def __call__(self, *, selected: bool = False) -> dict[str, Any]:
        """Run as a Pyro program, with one site for each variable. ``selected`` adds selection as a factor."""
        from scm.montecarlo.pyro_program import run

        return run(self, selected)

    @property
    def graph(self) -> "nx.DiGraph":
        """The causal graph, with its noise. Selection is a child of Y and Z, marked ``selected``."""
        from scm.core.graphs import causal_graph

        return causal_graph(self)

    def d_separated(
        self,
        first: str | Iterable[str],
        second: str | Iterable[str],
        given: str | Iterable[str] = (),
        *,
        selected: bool = True,
    ) -> bool:
        """Test d-separation, by which the graph implies a conditional independence.

        Args:
            first: One variable or several.
            second: The others.
            given: The variables that are conditioned on.
            selected: Whether selection is conditioned on too.

        Returns:
            Whether ``first`` is d-separated from ``second``.
        """
        from scm.core.graphs import d_separated

        return d_separated(self.graph, first, second, given, selected)

    def plot(self) -> Figure:
        """The causal graph."""
        from scm.io.drawing import plot_graph

        return plot_graph(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file. Functions become tables.

        Args:
            path: A JSON file if its name ends in .json, and otherwise a TOML file.
        """
        save(self, path)


def load(path: str | os.PathLike[str]) -> SCM:
    """Read a model file. Decimals are read exactly, and no code is run.

    Args:
        path: A JSON file if its name ends in .json, and otherwise a TOML file.

    Returns:
        The model.
    """
    with located(file := Path(path)):
        return loads(read_model_file(file), as_json=is_json(file))


def loads(text: str, *, as_json: bool = False) -> SCM:
    """Read a model from the text of a model file.

    Args:
        text: The sections ``noise``, ``equations`` and ``roles``.
        as_json: Whether the text is JSON rather than TOML.

    Returns:
        The model.
    """
    return SCM(**parse_sections(text, as_json))
