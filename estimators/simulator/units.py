"""A causal model's units as arrays: features, labels, and the features under each other value of Z."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError, LimitError
from scm.core.roles import nested
from scm.core.values import Value, Variable, as_array, as_value, at, in_order
from scm.model import SCM

MOST_VALUES = 20  # of Y, and of Z
MOST_FEATURES = 1_000
_MOST_INPUTS_TO_ENUMERATE = 2**12
_MOST_CATEGORIES = 32
_CONFOUNDER_BINS = 10
_PILOT_ROWS = 20_000
_FEWEST_KEPT = 1_000

Variables = Mapping[str, np.ndarray]
_Weighted = tuple[Variables, Sequence[Variables], np.ndarray, Sequence[Sequence[tuple]] | None]
"""Units in the factual world and under each level of Z, their weights, and ``Population.inputs``."""


@dataclass(frozen=True, eq=False)
class Units:
    x: np.ndarray  # (n, features)
    y: np.ndarray
    z: np.ndarray
    counterfactuals: np.ndarray  # (levels - 1, n, features): x had Z been each other level


@dataclass(frozen=True, eq=False)
class Population(Units):
    """Weighted units that stand for the whole model. Every test domain is a reweighting of them."""

    confounder: np.ndarray | None  # codes; a continuous one is cut at its deciles
    unselected: np.ndarray  # within a label, proportional to the probabilities before selection
    training: np.ndarray  # the probabilities after it
    # If those are exact: each unit's input in the model's own values, factual and then under each level.
    inputs: Sequence[Sequence[tuple]] | None

    def apply(self, rule: Mapping[tuple, Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
        """The factual and counterfactual log-probabilities of a rule on the model's own values."""
        assert self.inputs is not None
        with np.errstate(divide="ignore"):
            outputs = np.log([[rule[x] for x in world] for world in self.inputs])
        return outputs[0], _other_levels(outputs[1:], self.z)


class Encoding:
    """How one model's variables become numbers: few values are one-hot, and all are standardised."""

    def __init__(self, model: SCM) -> None:
        self.roles = roles = model.required_roles()
        pilot = model.sample(_PILOT_ROWS).factual
        self.labels = _discrete_values(model, roles.y, pilot[roles.y])
        self._z_values = {name: _discrete_values(model, name, pilot[name]) for name in roles.z_names}
        if (count := math.prod(map(len, self._z_values.values()))) > MOST_VALUES:
            raise LimitError(f"{roles.z_label} has {count:,} levels, and the limit is {MOST_VALUES}")
        self.levels = tuple(map(roles.level, itertools.product(*self._z_values.values())))
        if len(pd.unique(pilot[roles.y])) < 2:
            raise CfinvError(f"{roles.y} has one value in training, so there is nothing to learn")
        self._worlds = list(map(roles.setting, self.levels))
        self._categories = {
            name: values
            for name in roles.x
            if (values := model.domains.get(name))
            and (len(values) <= _MOST_CATEGORIES or isinstance(values[-1], str))
        }
        width = sum(len(self._categories.get(name, ())) or np.size(pilot[name][0]) for name in roles.x)
        if width > MOST_FEATURES:
            raise LimitError(f"the input has {width:,} features, and the limit is {MOST_FEATURES:,}")
        raw = self._raw(pilot)
        self._centre, self._spread = raw.mean(0), np.where(raw.std(0) > 0, raw.std(0), 1)

    def sample(self, model: SCM, rows: int, seed: int) -> Units:
        """``rows`` units of the training domain."""
        drawn = model.sample(rows, worlds=self._worlds, seed=seed)
        return Units(*self._arrays(drawn.factual, drawn.counterfactual))

    def population(self, model: SCM, rows: int, seed: int) -> Population:
        """Every unit of a small finite model with its exact probability; otherwise ``rows`` drawn units."""
        roles = model.required_roles()
        if (roles.x, roles.y, roles.z) != (self.roles.x, self.roles.y, self.roles.z):
            raise CfinvError("its x, y and z must be those of the training model")
        factual, worlds, weights, inputs = self._enumerated(model) or self._drawn(model, rows, seed)
        x, y, z, counterfactuals = self._arrays(factual, worlds)
        training, name = (
            weights * self._keep_chances(model, factual, inputs is None, y=y, z=z),
            roles.confounder,
        )
        confounder = _strata(factual[name]) if name and factual[name].ndim == 1 else None
        return Population(x, y, z, counterfactuals, confounder, weights, training / training.sum(), inputs)

    def _keep_chances(
        self, model: SCM, factual: Variables, is_drawn: bool, *, y: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        if name := model.selection_variable:
            if not set(factual[name].tolist()) <= {0, 1} or factual[name].sum() < _FEWEST_KEPT * is_drawn:
                raise CfinvError(f"selection: {name} must be 0 or 1, and 1 for {_FEWEST_KEPT} drawn units")
            return factual[name]
        chances, levels = model.selection or {}, [tuple(world.values()) for world in self._worlds]
        kept = np.array([[chances.get((label, *z), 1) for z in levels] for label in self.labels], dtype=float)
        if is_drawn:  # the draw has already selected on the label
            kept /= kept.max(1, keepdims=True).clip(1e-300)
        return kept[y, z]

    def _enumerated(self, model: SCM) -> _Weighted | None:
        names, x = (*model.required_roles().names, *filter(None, [model.selection_variable])), self.roles.x
        if not model.is_finite or math.prod(len(model.values(n)) for n in x) > _MOST_INPUTS_TO_ENUMERATE:
            return None
        variables = [*map(Variable, names), *(at(name, **world) for world in self._worlds for name in x)]
        try:
            law = model.distribution(variables, selected=False)
        except LimitError:
            return None
        starts = [0, *range(len(names), len(variables), len(x))]
        inputs = [[unit[start : start + len(x)] for unit in law] for start in starts]
        worlds = [_columns(x, table) for table in inputs[1:]]
        return _columns(names, list(law)), worlds, np.array(list(law.values()), dtype=float), inputs

    def _drawn(self, model: SCM, rows: int, seed: int) -> _Weighted:
        """Selecting on the label alone reaches every Z, and still keeps a label that is rare by nature."""
        table = {} if model.selection_variable else model.selection or {}
        most = {y: max(chance for cell, chance in table.items() if cell[0] == y) for y, *_ in table}
        evened = nested({cell: most[cell[0]] for cell in table})
        drawn = model.replace(selection=evened or None).sample(rows, worlds=self._worlds, seed=seed)
        return drawn.factual, drawn.counterfactual, np.ones(rows), None

    def _arrays(self, factual: Variables, worlds: Sequence[Variables]) -> tuple[np.ndarray, ...]:
        raw = np.stack([self._raw(world) for world in (factual, *worlds)])
        if raw.shape[-1] != len(self._centre):
            raise CfinvError(f"its input has {raw.shape[-1]} features, and training's {len(self._centre)}")
        features = (raw - self._centre) / self._spread
        codes = [_positions(name, factual, values) for name, values in self._z_values.items()]
        y = _positions(self.roles.y, factual, self.labels)
        z: Any = np.ravel_multi_index(codes, [len(values) for values in self._z_values.values()])
        return features[0].copy(), y, z, _other_levels(features[1:], z)

    def _raw(self, columns: Variables) -> np.ndarray:
        parts = []
        for name in self.roles.x:
            if values := self._categories.get(name):
                first = int(len(values) == 2)  # one column says it all
                parts.append(_positions(name, columns, values)[:, None] == np.arange(first, len(values)))
            elif np.isfinite(columns[name]).all():
                parts.append(columns[name].reshape(len(columns[name]), -1))
            else:
                raise CfinvError(f"{name} is sometimes NaN or infinite")
        return np.concatenate(parts, axis=1, dtype=float)


def _discrete_values(model: SCM, name: str, pilot: np.ndarray) -> tuple[Value, ...]:
    """The values that occur before selection. Behind continuous noise, a sample has to tell."""
    if name in model.domains:
        values = in_order(value for (value,) in model.distribution([name], selected=False))
    else:
        unselected = model.sample(len(pilot), selected=False).factual[name] if model.selection else pilot
        values = tuple(map(as_value, np.union1d(pilot, unselected)[: MOST_VALUES + 1]))
    if pilot.ndim > 1 or not 2 <= len(values) <= MOST_VALUES:
        raise CfinvError(f"the simulator needs {name} to be discrete, with 2 to {MOST_VALUES} values")
    return values


def _positions(name: str, columns: Variables, values: tuple[Value, ...]) -> np.ndarray:
    """Each value's place in the model's own domain, whose values are exact and must not be merged."""
    known = as_array(values)
    codes = pd.Index(known).get_indexer(columns[name].astype(np.result_type(known, columns[name])))
    if (codes < 0).any():
        raise CfinvError(f"{name} takes the value {columns[name][codes.argmin()]}, unseen in training")
    return codes


def _other_levels(by_level: np.ndarray, z: np.ndarray) -> np.ndarray:
    """From (levels, n, ...), each row's entries at the levels that are not its own."""
    return by_level[(z + np.arange(1, len(by_level))[:, None]) % len(by_level), np.arange(len(z))]


def _columns(names: Sequence[str], table: Sequence[tuple]) -> Variables:
    return {name: as_array(column) for name, column in zip(names, zip(*table, strict=True), strict=False)}


def _strata(confounder: np.ndarray) -> np.ndarray:
    codes, values = pd.factorize(confounder)
    if confounder.dtype.kind == "f" and len(values) > _MOST_CATEGORIES:
        return pd.qcut(confounder, _CONFOUNDER_BINS, labels=False, duplicates="drop")
    return codes
