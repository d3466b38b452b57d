"""The built-in models, by name."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cfinv.errors import CfinvError, unknown
from scm.examples.paper_graphs import GRAPHS, bit, continuous_figure1, figure1
from scm.model import SCM, load, loads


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
            builders[name + "-informative" * variant] = functools.partial(
                figure1, graph, purely_spurious=not variant, **shape
            )
    if not continuous:
        builders |= {"coin-bet": coin_bet, "firing-squad": firing_squad}
        for file in sorted(Path(__file__).parent.glob("*.toml")):
            builders[file.stem] = functools.partial(_from_file, file)
    return builders


def _from_file(file: Path, **parameters: Any) -> SCM:
    """The parameters of a stored model are its noise's probabilities."""
    return loads(file.read_text(encoding="utf-8")).replace(noise=parameters)


def example_names(*, continuous: bool = False) -> list[str]:
    """The names of the finite built-in models, or of those with continuous inputs."""
    return list(_builders(continuous))


def example(name: str, **parameters: Any) -> SCM:
    """A built-in model. ``parameters`` go to ``figure1`` or ``continuous_figure1``, or name noise."""
    builders = _builders(False) | _builders(True)
    if name not in builders:
        raise unknown("built-in model", name, builders)
    return builders[name](**parameters)


def file_or_example(name: str) -> SCM:
    """The model in the file ``name`` if there is one, otherwise the built-in model of that name."""
    path = Path(name)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return load(path)
    try:
        return example(name)
    except CfinvError as error:
        raise CfinvError(f"there is no file {name!r}, and it is an {error}") from None
