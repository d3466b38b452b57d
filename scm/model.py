"""The one model object: tables for exact queries, a sampler, a Pyro program, a graph and a file."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cfinv.errors import CfinvError, located
from cfinv.report.plotting import Figure
from scm.core.effects import named_effect
from scm.core.expressions import Term
from scm.core.networks import CoupledModel
from scm.core.values import Value, Variable
from scm.exact.queries import Event, Query, as_term, as_variable, distribution, event_terms, expectation
from scm.io.bif import is_bif, parse_bif
from scm.io.model_files import file_format, is_json, parse_sections, read_model_file, save

if TYPE_CHECKING:
    import networkx as nx

    from scm.montecarlo.sampling import Sample


class SCM(CoupledModel):
    """A structural causal model: independent noise and deterministic equations.

    A counterfactual is the same noise under another intervention. Calling the model runs it as a Pyro
    program. Queries, samples and d-separation describe the units that selection keeps, unless
    ``selected=False``.

    Args:
        noise: For each name, a list of probabilities (entry k is that of the value k), a mapping from
            values to probabilities, a named distribution such as "normal(0, 1)", or a Pyro distribution.
        equations: For each name, an expression, a ``Table``, a ``ConditionalTable``, or a function whose
            parameters name its parents. A function gets plain values if all its parents are finite, and
            tensors otherwise.
        roles: A ``Roles``, or a mapping with its keys.
        coupling: How the rows of each conditional table share their noise: "monotone" (one quantile, in the
            order of the values) or "independent" (a draw for each row). Without it, a question whose answer
            could depend on it is refused.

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

    def probability(
        self,
        event: Event,
        given: Event | None = None,
        *,
        selected: bool = True,
        draws: int | None = None,
        seed: int = 0,
    ) -> Any:
        """The probability of a counterfactual event, which may span any number of worlds.

        Args:
            event: An expression that is true or false, such as ``"Y(X=1) == 1 and Y(X=0) == 0"``, or a
                mapping from variables (names, or ``scm.at``) to values.
            given: The evidence, in the same forms.
            selected: Whether to speak of the units that selection keeps, or of all units.
            draws: Estimate from this many draws, even where the model is finite. Continuous variables get
                100,000 by default.
            seed: The seed of the draws.

        Returns:
            P(event | given): exactly, as a Fraction, a float or a sympy expression, as the model's
            probabilities are; or, from draws, a ``MonteCarloEstimate``.
        """
        terms = event_terms(self, event)
        if draws is None and self.has_exact_answer(terms, given, selected):
            return self.query(event, given, selected=selected)()
        from scm.montecarlo.queries import probability, read_evidence

        return probability(self, terms, read_evidence(self, given), selected, draws, seed)

    def expectation(
        self,
        expression: str | Variable,
        given: Event | None = None,
        *,
        selected: bool = True,
        draws: int | None = None,
        seed: int = 0,
    ) -> Any:
        """The mean of an expression over any number of worlds, such as an average treatment effect.

        Args:
            expression: An expression whose values are numbers, such as ``"Y(X=1) - Y(X=0)"`` or
                ``"Y(T=1, M=M(T=0))"``; a variable; or an effect by name: ``"ate(T, Y)"``, ``"att(T, Y)"``,
                ``"nde(T, Y, through=M)"`` or ``"nie(T, Y, through=M)"``, each with ``treated=`` and
                ``control=`` unless these are 1 and 0, or yes and no.
            given: The evidence, as in ``probability``.
            selected: Whether to speak of the units that selection keeps, or of all units.
            draws: Estimate from this many draws, even where the model is finite. Continuous variables get
                100,000 by default.
            seed: The seed of the draws.

        Returns:
            E[expression | given], exact or estimated as in ``probability``.
        """
        effect = named_effect(self, expression) if isinstance(expression, str) else None
        term, given = (effect.term, effect.evidence(given)) if effect else (as_term(self, expression), given)
        if draws is None and self.has_exact_answer([term], given, selected):
            return expectation(self, term, given, selected)
        from scm.montecarlo import queries

        return queries.expectation(self, term, queries.read_evidence(self, given), selected, draws, seed)

    def has_exact_answer(self, terms: Sequence[Term], given: Event | None, selected: bool) -> bool:
        # It has one if it involves only finite variables and exact arithmetic.
        evidence = (
            [as_variable(self, key) for key in given]
            if isinstance(given, Mapping)
            else event_terms(self, given)
        )
        return (self.network or self).is_exact([*terms, *evidence], selected)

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
            variables: What the sample holds; by default, every variable and the noise, except the noise
                behind conditional tables.
            seed: The same seed gives the same units.
            selected: Whether to speak of the units that selection keeps, or of all units.

        Returns:
            An array for each variable in each world.
        """
        from scm.montecarlo.sampling import sample

        names = list((self.network or self).order) if variables is None else variables
        return sample(self if worlds else self.for_one_world(), n, worlds, names, seed, selected)

    def for_one_world(self) -> Self:
        """Every coupling gives the same law in a single world."""
        return self.with_coupling("monotone") if self.network and not self.coupling else self

    def __call__(self, *, selected: bool = False) -> dict[str, Any]:
        """Run as a Pyro program, with one site for each variable. ``selected`` adds selection as a factor."""
        from scm.montecarlo.pyro_program import run

        return run(self.for_one_world(), selected)

    @property
    def graph(self) -> "nx.DiGraph":
        """The causal graph, with its noise. Selection is a child of Y and Z, marked ``selected``."""
        from scm.core.graphs import causal_graph

        return causal_graph(self.network or self)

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


def load(path: str | os.PathLike[str], *, coupling: str | None = None) -> SCM:
    """Read a model file or a Bayesian network, compressed or not. No code is run.

    Args:
        path: A BIF file; a JSON file, if its name ends in .json; or a TOML file. The decimals of the last
            two are read exactly.
        coupling: "monotone" or "independent", for conditional probability tables. It overrides the file's.

    Returns:
        The model.
    """
    with located(file := Path(path)):
        text = read_model_file(file)
        if (ending := file_format(file)) in ("net", "xdsl", "dsl", "dsc", "bifxml", "xmlbif", "uai"):
            raise CfinvError(f"a .{ending} network cannot be read; save it as BIF, as pyAgrum or bnlearn can")
        if ending == "bif":
            return SCM(**parse_bif(text), coupling=coupling)
        return loads(text, as_json=is_json(file), coupling=coupling)


def loads(text: str, *, as_json: bool = False, coupling: str | None = None) -> SCM:
    """Read a model from the text of a model file or of a BIF file.

    Args:
        text: The sections ``noise``, ``equations`` and ``roles``, or a network in BIF.
        as_json: Whether the text is JSON rather than TOML.
        coupling: As in ``load``.

    Returns:
        The model.
    """
    sections = parse_bif(text) if is_bif(text) else parse_sections(text, as_json)
    if coupling is not None:
        sections["coupling"] = coupling
    return SCM(**sections)


def from_pyro(
    program: Callable[..., Any], /, *args: Any, roles: Any = None, coupling: str | None = None, **kwargs: Any
) -> SCM:
    """Reparameterise an ordinary Pyro program, so that it has counterfactuals.

    A site with no parents is noise. Any other gets noise of its own, named ``U_site``, and keeps its quantile
    in every world; for a normal site that is ``loc + scale * U``. A site that allows neither is refused by
    name.

    Args:
        program: A function that draws one unit, with the same sites in every run and none observed.
        *args: Its arguments.
        roles: As in ``SCM``.
        coupling: "monotone" treats a discrete site with parents in the same way. The program does not imply
            that, so by default such a site is refused.
        **kwargs: The program's keyword arguments.

    Returns:
        A model with the program's law, under any intervention.

    References:
        Bingham and others (2019), Pyro: deep universal probabilistic programming.
    """
    from scm.montecarlo.conversion import convert

    if not callable(program):
        raise CfinvError(f"expected a Pyro program, which is a function, not {program!r:.60}")
    return SCM(*convert(functools.partial(program, *args, **kwargs), coupling), roles)
