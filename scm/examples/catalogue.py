"""The built-in models, by name."""

import functools
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from cfinv.errors import CfinvError, unknown
from scm.examples.paper_graphs import GRAPHS, bit, continuous_figure1, figure1
from scm.model import SCM, load, loads

#: A model, its file, or the name of a built-in one.
ModelSource: TypeAlias = SCM | str | os.PathLike[str]


def coin_bet(*, heads: Any = "1/2", bet_on_heads: Any = "1/2") -> SCM:
    """X is a bet on heads, U the coin, and Y a win."""
    return SCM({"X": bit(bet_on_heads), "U": bit(heads)}, {"Y": "X == U"})


def firing_squad(*, order: Any = "1/2") -> SCM:
    """On the order U, both X and a second rifleman shoot. Y is the prisoner's death."""
    return SCM({"U": bit(order)}, {"X": "U", "Other": "U", "Y": "X or Other"})


@functools.cache
def _builders(continuous: bool) -> dict[str, Callable[..., SCM]]:
    builders: dict[str, Callable[..., SCM]] = {}
    both = (False, True)
    for graph, confounded, selected, variant in itertools.product(GRAPHS, both, both, both):
        name = graph + "-confounded" * confounded + "-selected" * selected
        shape: dict[str, Any] = {"confounded": confounded, "selected": selected}
        if continuous:
            name = f"{'nonlinear' if variant else 'gaussian'}-{name}"
            builders[name] = functools.partial(continuous_figure1, graph, nonlinear=variant, **shape)
        else:
            name += "-informative" * variant
            builders[name] = functools.partial(figure1, graph, purely_spurious=not variant, **shape)
    if not continuous:
        builders |= {"coin-bet": coin_bet, "firing-squad": firing_squad}
        for file in sorted(Path(__file__).parent.glob("*.toml")):
            builders[file.stem] = functools.partial(_from_file, file)
    return builders


def _from_file(file: Path, **parameters: Any) -> SCM:
    """The parameters of a stored model are its noise's probabilities."""
    return loads(file.read_text(encoding="utf-8")).replace(noise=parameters)


def example_names(*, continuous: bool = False) -> list[str]:
    """List the built-in models.

    Args:
        continuous: List those with continuous inputs, and not the finite ones.

    Returns:
        Their names.
    """
    return list(_builders(continuous))


def example(name: str, **parameters: Any) -> SCM:
    """Build a built-in model.

    Args:
        name: One of ``example_names()``.
        **parameters: Those of ``figure1`` or ``continuous_figure1``, or new probabilities for some noise.

    Returns:
        The model.
    """
    builders = _builders(False) | _builders(True)
    if name not in builders:
        raise unknown("built-in model", name, builders)
    return builders[name](**parameters)


def file_or_example(source: ModelSource) -> SCM:
    """A model as it is; the model in a file, if there is one; or else the built-in model of that name."""
    if isinstance(source, SCM):
        return source
    if not isinstance(source, str | os.PathLike):
        hint = "; scm.from_pyro converts a Pyro program" * callable(source)
        raise CfinvError(
            f"expected an SCM, a model file or a built-in model's name, not {source!r:.60}{hint}"
        )
    path = Path(name := os.fspath(source))
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return load(path)
    try:
        return example(name)
    except CfinvError as error:
        raise CfinvError(f"there is no file {name!r}, and it is an {error}") from None
