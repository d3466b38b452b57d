"""What would have happened to observed units."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError, located, option
from cfinv.progress import progress
from scm.core.columns import to_array
from scm.core.expressions import Constant, Operation, Term, joined, parse
from scm.core.values import Variable, as_array, as_value
from scm.exact.queries import as_variable, event_terms
from scm.examples.catalogue import ModelSource, file_or_example
from scm.model import SCM
from scm.montecarlo.draws import WeightedDraws
from scm.montecarlo.evidence import Evidence
from scm.montecarlo.queries import read_evidence, with_noise
from scm.montecarlo.sampling import scalar_columns, unit_shapes
from scm.montecarlo.units import GaussianLaw, Rows, counterfactual_law
from scm.queries.unit_results import Counterfactual, Counterfactuals

_DRAWS, _DRAWS_IN_A_TABLE = 20_000, 4_000


def counterfactual(
    model: ModelSource,
    observed: Any,
    do: Mapping[str, Any],
    *,
    variables: Sequence[str] | None = None,
    draws: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> Any:
    """The counterfactual of an observed unit, or of each in a table, by abduction, action and prediction.

    The answer is exact on a finite model, where the observations fix all the noise that matters, and where
    the model is linear in Gaussian noise. Otherwise it comes from importance sampling, or from sequential
    Monte Carlo if few draws fit. A unit is taken to have passed selection.

    Args:
        model: Any model, its file, or the name of a built-in one.
        observed: One unit: a mapping from variables to values or to intervals ``(low, high)``, in which None
            leaves an end open; or an event, such as ``"X == 1 and Y > 2"``. Or a table of units: a DataFrame
            or a list of such mappings, in which None and NaN are unobserved.
        do: The intervention. A number may be set to an expression of the unit's variables, as ``"H + 1"``.
        variables: What to compute; by default, all that the intervention affects.
        draws: How many draws a sampled answer takes: by default 20,000, or 4,000 for each unit of a table.
        tolerance: A continuous observation whose equation cannot be inverted has probability 0. Give the
            standard deviation of a Gaussian measurement error on it to get an approximate answer.
        seed: The seed of the draws.

    Returns:
        A ``Counterfactual`` for one unit, and ``Counterfactuals`` for a table.

    References:
        Pearl (2009), Causality, second edition, section 7.1.
    """
    model = file_or_example(model)
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise CfinvError(f"the tolerance must be a positive number, not {tolerance}")
    targets = _targets(model, do, variables)
    if (table := _as_table(model, observed)) is None:
        return _one_unit(model, observed, do, targets, _DRAWS if draws is None else draws, tolerance, seed)
    index, rows = table
    if not rows:
        raise CfinvError("the table of units has no rows")
    for key in dict.fromkeys(key for row in rows for key in row):  # a stray column is no one unit's fault
        (model.network or model).check_names([as_variable(model, key).name])
    draws, units, known = _DRAWS_IN_A_TABLE if draws is None else draws, [], dict[str, Counterfactual]()
    for label, row in zip(index, progress(rows, "Units"), strict=True):
        if (key := repr({name: np.asarray(cell).tolist() for name, cell in row.items()})) not in known:
            with located(f"unit {label}"):
                known[key] = _one_unit(model, row, do, targets, draws, tolerance, seed + len(known))
        units.append(known[key])
    return Counterfactuals(dict(do), units, index)


def _targets(model: SCM, do: Mapping[str, Any], names: Sequence[str] | None) -> dict[str, Variable]:
    written = model.network or model
    if not isinstance(do, Mapping):
        raise CfinvError(f'do maps variables to values, as in {{"X": 1}}, and {do!r:.60} does not')
    written.check_names(do)
    if names is None:
        affected = written.affected(do)
        names = [name for name in written.order if name in affected and name not in do]
        if not names:
            raise CfinvError(f"an intervention on {', '.join(do) or 'nothing'} affects no other variable")
    if not (names := [names] if isinstance(names, str) else list(names)):
        raise CfinvError(f"{option('variables')} names no variable")
    written.check_names(names)

    def setting(name: str, to: Any) -> Any:
        if isinstance(to, str) and not isinstance(written.domains.get(name, [0])[-1], str):
            with located(f"the setting of {name}"):
                return term.value if isinstance(term := parse(to, worlds=True), Constant) else term
        if isinstance(to, Variable) or name in written.domains:
            return to if isinstance(to, Variable) else as_value(to)
        return _hashable(np.asarray(to).tolist())

    world = tuple(sorted((name, setting(name, to)) for name, to in do.items()))
    return {name: Variable(name, world) for name in names}


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _axes(model: SCM, key: str | Variable) -> int:
    """How many axes the variable has in one unit."""
    written, name = model.network or model, as_variable(model, key).name
    return (
        len(unit_shapes(model.for_one_world())[name]) if name in written.order.keys() - written.domains else 0
    )


def _as_table(model: SCM, observed: Any) -> tuple[Any, list[dict[Any, Any]]] | None:
    """The index and the rows, without their empty cells, if ``observed`` holds several units."""
    if isinstance(observed, Mapping):
        columns = [
            key
            for key, cell in observed.items()
            if not isinstance(cell, tuple) and np.ndim(cell) > _axes(model, key)
        ]
        if not columns:
            return None
        if len(columns) < len(observed) or all(
            isinstance(c, list) and len(c) == 2 for c in observed.values()
        ):
            raise CfinvError(
                f"{columns[0]} has several values: an interval is a tuple (low, high), and units a DataFrame"
            )
        if len(set(map(len, observed.values()))) > 1:
            raise CfinvError("the columns of the table differ in length")
        observed = [dict(zip(observed, row, strict=True)) for row in zip(*observed.values(), strict=True)]
    if isinstance(observed, str):
        return None
    import pandas as pd

    if isinstance(observed, pd.Series):
        raise CfinvError("give one unit as a mapping, such as row.to_dict(), or several as a DataFrame")
    if isinstance(observed, pd.DataFrame):
        index, rows = observed.index, observed.to_dict("records")
    elif isinstance(observed, Sequence) and all(isinstance(row, Mapping) for row in observed):
        index, rows = pd.RangeIndex(len(observed)), list(observed)
    else:
        raise CfinvError(f"expected a unit's values, an event, or a table of units, not {observed!r:.60}")
    return index, [{name: cell for name, cell in row.items() if pd.isna(cell) is not True} for row in rows]


def _intervals(model: SCM, observed: Any) -> tuple[Any, list[Term]]:
    """What is observed as a value, and the conditions that its intervals make."""
    if isinstance(observed, str):
        return observed, []
    values, conditions = {}, list[Term]()
    for key, cell in observed.items():
        if hasattr(cell, "closed_left"):  # a pandas Interval
            ends, signs = (
                (cell.left, cell.right),
                (">" + "=" * cell.closed_left, "<" + "=" * cell.closed_right),
            )
        elif isinstance(cell, tuple) and not _axes(model, key):
            ends, signs = cell, (">=", "<=")
        else:
            values[key] = cell
            continue
        if (
            len(ends) != 2
            or any(isinstance(end, str) for end in ends)
            or (None not in ends and ends[0] > ends[1])
        ):
            raise CfinvError(f"an interval of {key} is two numbers, (low, high), not {cell!r:.60}")
        for end, sign, unbounded in zip(ends, signs, (-math.inf, math.inf), strict=True):
            if end is not None and end != unbounded:
                conditions.append(Operation(sign, (as_variable(model, key), _number(end))))
    return values, conditions


def _number(value: Any) -> Term:
    try:
        return Constant(as_value(value))
    except LimitError:  # a float with more digits than an exact value may have
        return Constant(float(value))  # type: ignore[arg-type]


def _one_unit(
    model: SCM,
    observed: Any,
    do: Mapping[str, Any],
    targets: Mapping[str, Variable],
    draws: int,
    tolerance: float | None,
    seed: int,
) -> Counterfactual:
    values, intervals = _intervals(model, observed)
    points, conditions = read_evidence(model, values)
    conditions += intervals
    given, asked, names = [*map(Variable, points), *conditions], list(targets.values()), tuple(targets)
    if (model.network or model).is_exact([*asked, *given], selected=True) and not tolerance:
        terms = [*event_terms(model, values), *intervals]
        rows_of = functools.cache(
            functools.partial(_eliminate, model, targets, joined("and", terms) if terms else None)
        )
        rows_of(names[:1])  # so that impossible evidence is refused at once
        return Counterfactual(dict(do), None, "variable elimination", None, names, rows_of)
    evidence = Evidence(with_noise(model, [asked], given), points, conditions, True, tolerance)
    law = counterfactual_law(evidence, targets, draws, seed)
    if isinstance(law, GaussianLaw):
        return Counterfactual(dict(do), None, "linear-Gaussian", None, names, lambda _: law.rows, law)
    if not isinstance(law, WeightedDraws):
        return Counterfactual(dict(do), None, "inversion", None, names, lambda _: law)
    rows = {name: to_array(law.worlds.column(target)) for name, target in targets.items()}, law.weights
    columns = (
        np.unique(c.astype(str), return_inverse=True)[1] if c.dtype == object else c
        for c in scalar_columns(rows[0]).values()
    )
    worth = min(law.effective_draws(column.astype(float)) for column in columns)
    r_hat = law.r_hat() if law.populations > 1 else None
    return Counterfactual(dict(do), worth, law.method, r_hat, names, lambda _: rows)


def _eliminate(model: SCM, targets: Mapping[str, Variable], given: Any, names: tuple[str, ...]) -> Rows:
    try:
        law = model.distribution([targets[name] for name in names], given)
    except LimitError as error:
        hint = f"; ask for the joint law of fewer, by {option('variables')}" * (len(names) > 1)
        raise LimitError(f"{error}{hint}") from None
    return dict(zip(names, map(as_array, zip(*law, strict=True)), strict=True)), np.array(list(law.values()))
