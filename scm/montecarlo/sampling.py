"""Seeded samples of the factual world and of counterfactual worlds, from shared noise."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, LimitError
from cfinv.progress import progress
from scm.core.caching import once_per_object
from scm.core.lookup_tables import code_type
from scm.core.model import CausalModel
from scm.core.noise import FiniteNoise
from scm.core.values import is_counted
from scm.montecarlo.propagation import (
    TENSOR_HINT,
    States,
    as_columns,
    as_values,
    intervene,
    keep_chances,
    propagate,
)

if TYPE_CHECKING:
    import pandas as pd

MOST_DRAWS = 10**9
_CELLS_AT_ONCE = 2**23
_UNITS_IN_CACHE = 2**15
_PILOT_UNITS = 1_000
_DRAWS_TO_JUDGE = 10**7


@dataclass(frozen=True)
class Sample:
    """Units in the factual world and in counterfactual ones. Row i of every array is the same unit.

    Attributes:
        factual: Each variable's values.
        counterfactual: The same under each of ``worlds``.
        worlds: The interventions of each counterfactual world.
    """

    factual: dict[str, np.ndarray]
    counterfactual: tuple[dict[str, np.ndarray], ...]
    worlds: tuple[dict[str, Any], ...]

    def to_frame(self) -> "pd.DataFrame":
        """One row for each unit, with a column such as ``Y(X=1)`` for what each world can change."""
        import pandas as pd

        arrays = dict(self.factual)
        for world, values in zip(self.worlds, self.counterfactual, strict=True):
            setting = ", ".join(f"{name}={value!r}" for name, value in world.items())
            changed = (name for name in values if values[name] is not self.factual[name])
            arrays |= {f"{name}({setting})": values[name] for name in changed}
        return pd.DataFrame(scalar_columns(arrays))


def scalar_columns(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays, with a vector W spread over W[0], W[1], ..."""
    columns: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        parts = array.reshape(len(array), -1).T
        columns |= {name + f"[{i}]" * (array.ndim > 1): part for i, part in enumerate(parts)}
    return columns


def sample(
    model: CausalModel,
    n: int,
    worlds: Sequence[Mapping[str, Any]],
    variables: Sequence[str],
    seed: int,
    selected: bool,
) -> Sample:
    model.check_names(variables)
    if not isinstance(n, int | np.integer) or n < 1:
        raise CfinvError(f"n must be a positive whole number, not {n!r}")
    if isinstance(worlds, Mapping):
        raise CfinvError(f"worlds is a list of interventions: write worlds=[{dict(worlds)}]")
    if not model.is_finite:
        unit_shapes(model)
    draw = _selected_noise if selected and model.selection else draw_noise
    states = propagate(model, draw(model, n, np.random.default_rng(seed)), n)
    every_world = [states, *(intervene(model, states, world, n) for world in worlds)]
    distinct = {(name, id(world[name])): world[name] for world in every_world for name in variables}
    # Where values are their own codes, one block holds them all: fresh memory is most of the cost.
    counted = [key for key in distinct if is_counted(model.domains.get(key[0], ()))]
    arrays = dict(zip(counted, np.array([distinct[key] for key in counted], dtype=np.int64), strict=True))
    arrays |= {key: as_values(model, key[0], state) for key, state in distinct.items() if key not in arrays}
    factual, *others = ({name: arrays[name, id(world[name])] for name in variables} for world in every_world)
    return Sample(factual, tuple(others), tuple(map(dict, worlds)))


@once_per_object
def unit_shapes(model: CausalModel) -> dict[str, tuple[int, ...]]:
    """The shape, in one unit, of each variable that is not finite.

    A shape that changes with the number of units means that an equation broadcasts one unit against another.
    """
    few, more = (propagate(model, draw_noise(model, n, np.random.default_rng(0)), n) for n in (5, 7))
    shapes = {name: tuple(few[name].shape[1:]) for name in model.order if name not in model.domains}
    for name, shape in shapes.items():
        if shape != tuple(more[name].shape[1:]):
            raise CfinvError(f"equation {name} mixes different units. {TENSOR_HINT}")
    return shapes


@once_per_object
def pilot(model: CausalModel) -> dict[str, Any]:
    """The columns of some units before selection, which show what kind of variable each is."""
    states = propagate(model, draw_noise(model, _PILOT_UNITS, np.random.default_rng(0)), _PILOT_UNITS)
    return as_columns(model, states, states)


def is_continuous(drawn: np.ndarray) -> bool:
    """Whether the pilot's values of a variable are floats that seldom repeat."""
    return drawn.dtype.kind == "f" and len(np.unique(drawn, axis=0)) >= len(drawn) / 10


def draw_noise(model: CausalModel, n: int, generator: np.random.Generator) -> States:
    """The noise of ``n`` units, before selection."""
    return {name: draw_one(law, n, generator) for name, law in model.noise.items()}


def draw_one(law: Any, n: int, generator: np.random.Generator) -> Any:
    """The state of one noise in ``n`` units."""
    if isinstance(law, FiniteNoise):
        sizes = [min(_UNITS_IN_CACHE, n - start) for start in range(0, n, _UNITS_IN_CACHE)]
        return np.concatenate([_draw_codes(law, generator.random(size)) for size in sizes])
    with seeded(generator):
        return law.sample((n,))


@contextmanager
def seeded(generator: np.random.Generator) -> Iterator[None]:
    """Seed torch from ``generator``, and leave its global state as it was."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(generator.integers(2**63)))
        yield


def _draw_codes(law: FiniteNoise, uniform: np.ndarray) -> np.ndarray:
    cumulative = law.floats.cumsum()
    cuts = cumulative[:-1] / cumulative[-1]
    if len(cuts) > 16:
        return cuts.searchsorted(uniform, "right").astype(code_type(len(law.values)))
    codes = np.zeros(len(uniform), dtype=np.uint8)
    for cut in cuts:  # a few comparisons beat a binary search, whose branches mispredict
        codes += uniform >= cut
    return codes


def _selected_noise(model: CausalModel, n: int, generator: np.random.Generator) -> States:
    """Rejection sampling: selection acts on each unit's factual values."""
    likeliest = FiniteNoise((), tuple((model.selection or {}).values())).floats.max()
    parts: list[States] = []
    drawn = kept = 0
    with progress(None, "Sampling", n) as bar:
        while kept < n:
            wanted = int(1.1 * (n - kept) * (drawn + 1) / (kept + 1)) + 100
            size = min(wanted, max(_CELLS_AT_ONCE // len(model.order), 1000))
            noise = draw_noise(model, size, generator)
            chances = keep_chances(model, as_columns(model, model.selected_on, propagate(model, noise, size)))
            (rows,) = (generator.random(size) * likeliest < chances).nonzero()
            parts.append({name: state[rows[: n - kept]] for name, state in noise.items()})
            drawn, kept = drawn + size, kept + len(rows)
            bar.update(len(rows))
            if kept < n and drawn >= _DRAWS_TO_JUDGE and n * drawn > MOST_DRAWS * kept:
                raise LimitError(
                    f"selection keeps {kept or 'nobody'} of {drawn:,} units drawn: too few to sample {n:,}"
                )
    return {name: _concatenate([part[name] for part in parts]) for name in model.noise}


def _concatenate(states: list[Any]) -> Any:
    if isinstance(states[0], np.ndarray):
        return np.concatenate(states)
    import torch

    return torch.cat(states)
