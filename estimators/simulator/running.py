"""The simulator: sample a training domain, fit a grid of models, and score it against the truth."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError, located
from cfinv.structure import Structure
from estimators.mitigation.methods import METHODS, Method, resolve
from estimators.simulator.domains import GammaLine, incompatible_shifts
from estimators.simulator.result import Simulation
from estimators.simulator.theory import exact_rules, implied_structure
from estimators.simulator.units import Encoding, Population, Units
from estimators.sweeps.metrics import Evaluation, Rows
from estimators.sweeps.runner import SweepPlan, SweepRecord, run_sweep
from estimators.sweeps.runs import Strengths
from estimators.tabular.batches import TrainingSet
from estimators.tabular.grid import HONOURED, train_runs
from estimators.tabular.networks import Network
from scm.examples.catalogue import ModelSource, file_or_example
from scm.model import SCM

MOST_RUNS = 2_000
MOST_NUMBERS = 200_000_000
PENALTY_STRENGTHS = (2, 8, 32, 128, 512)
_FEWEST_ROWS = 100
_MOST_VALIDATION_ROWS = 5_000
_TEST_ROWS = 40_000


def simulate(
    model: ModelSource = "graded-anti-causal",
    *,
    methods: Sequence[str | Method] = tuple(METHODS),
    strengths: Strengths | None = None,
    seeds: int = 5,
    gammas: Sequence[float] | None = None,
    family: str | None = None,
    shifts: Mapping[str, ModelSource] | None = None,
    rows: int = 10_000,
    network: Network | None = None,
    rule: str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Simulation:
    """A domain-shift simulation: train on samples of a causal model, and test where the association differs.

    Args:
        model: A model with roles and discrete Y and Z, or the name of a built-in one.
        methods: Names in ``METHODS``, or methods.
        strengths: One list for all the methods that take a strength, or lists by method.
        seeds: How many times to draw training rows and a starting point.
        gammas: In each test domain, the share of units whose Z goes with their label: P(Y = Z), if both are
            binary. The default is 0.05 to 0.95, as far as the model reaches, and that of training.
        family: Whether the domains come by "selection" or by moving the confounder ("confounding").
        shifts: Further test domains by name: models with the same roles, such as ``model.replace(...)``.
        rows: The size of each training sample.
        network: The network that every run trains.
        rule: How validation data chooses a strength. The default is "signature" if the graph implies
            one, and "balanced" if not.
        seed: The same seed gives the same result.
        out: A run folder, which keeps each finished run. The same call resumes it.

    Returns:
        Every run's metrics, beside those of the exact rules if the model is small and finite.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations.
    """
    model, network = file_or_example(model), network or Network()
    structure, expectation = implied_structure(model)
    planned = SweepPlan.checked(
        resolve(methods),
        strengths,
        min(seeds, MOST_RUNS + 1),
        rule or ("signature" if structure else "balanced"),
        trainer="the simulator",
        honoured=[*HONOURED, "needs_pairs"],
        penalty_strengths=PENALTY_STRENGTHS,
    )
    if len(planned.runs) > MOST_RUNS:
        raise LimitError(f"methods x strengths x seeds is over the limit of {MOST_RUNS:,} runs")
    if rows < _FEWEST_ROWS or seed < 0:
        raise CfinvError(f"rows must be {_FEWEST_ROWS} or more and seed 0 or more, not {rows} and {seed}")
    if rule == "signature" and structure is None:
        raise CfinvError(f"the rule 'signature' does not apply. {expectation}")

    test_seed, held_seed, *run_seeds = np.random.SeedSequence(seed).generate_state(seeds + 2).tolist()
    encoding = Encoding(model)
    population = encoding.population(model, _TEST_ROWS, test_seed)
    if (count := rows * seeds * population.x.shape[1] * len(encoding.levels)) > MOST_NUMBERS:
        raise LimitError(f"rows x seeds x features x levels of Z is {count:,}; the limit is {MOST_NUMBERS:,}")
    line = _gamma_line(population, family, model, structure)
    held = encoding.sample(model, min(rows // 2, _MOST_VALIDATION_ROWS), held_seed)
    populations = {"test": population}
    other_shifts = incompatible_shifts(population, [f"{encoding.roles.y}={y}" for y in encoding.labels])
    for name, shifted in (shifts or {}).items():
        with located(f"shift {name}"):
            units = encoding.population(file_or_example(shifted), _TEST_ROWS, test_seed)
        populations[f"shift {name}"] = units
        other_shifts[name] = Rows(f"shift {name}", units.y, units.z, weights=units.training)
    exact, edited = population.inputs is not None, (population.counterfactuals != population.x).any((0, 2))
    evaluation = Evaluation(
        Rows("validation", held.y, held.z),
        Rows("test", population.y, population.z, weights=population.training, exact=exact),
        line.domains(gammas),
        other_shifts,
        edited if edited.any() else None,
        line.whole_family,
    )
    references = exact_rules(model, line.family, encoding, populations, evaluation) if exact else {}

    inputs = {name: units.x for name, units in populations.items()}
    inputs |= {"validation": held.x, "counterfactual": np.concatenate(population.counterfactuals)}
    sets = [training_set(encoding.sample(model, rows, run_seed), run_seed) for run_seed in run_seeds]
    collect = partial(
        Simulation.collect,
        evaluation=evaluation,
        structure=structure,
        rule=planned.rule,
        references=references,
        training_gamma=line.training_gamma if line.has_direction else None,
        model=model,
        family=line.family,
        reachable_gammas=(line.lowest, line.highest),
        test_rows=None if exact else _TEST_ROWS,
        notes=(expectation,),
    )
    settings = {"structure": structure, "labels": encoding.labels, "network": network, "seed": seed}
    asked = line.default_gammas() if gammas is None else sorted(set(gammas))
    domains = {"family": line.family, "gammas": [f"{gamma:g}" for gamma in asked]}
    samples = {"train": sets[0], "validation": held, **populations}
    record = None if out is None else _record(out, {**settings, **domains}, samples)
    train = partial(train_runs, planned.methods, sets, network, len(encoding.labels), inputs)
    return run_sweep(planned, train, collect, record)


def _record(out: str | os.PathLike[str], settings: dict[str, Any], samples: Mapping[str, Any]) -> SweepRecord:
    """The model is known by the samples that it gave, since one that is written in Python has no file."""
    data, labels = {}, dict[str, np.ndarray]()
    for name, units in samples.items():
        arrays = (values.tobytes() for values in vars(units).values() if isinstance(values, np.ndarray))
        data[name] = {"rows": len(units.y), "sha256": hashlib.sha256(b"".join(arrays)).hexdigest()}
        labels |= {f"{name}/y": units.y, f"{name}/z": units.z}
        if isinstance(units, Population):
            labels[f"{name}/weights"] = units.training
    return SweepRecord(out, settings | {"data": data}, labels)


def _gamma_line(
    population: Population, family: str | None, model: SCM, structure: Structure | None
) -> GammaLine:
    """By default a named confounder moves, unless there is selection.

    In the anti-causal graph selection is compatible too, so it stands in for a confounder that cannot move.
    """
    if family is not None or model.selection or model.required_roles().confounder is None:
        return GammaLine(population, family or "selection")
    line = GammaLine(population, "confounding")
    return line if line.moves or structure != Structure.ANTI_CAUSAL else GammaLine(population, "selection")


def training_set(units: Units, seed: int) -> TrainingSet:
    """Each row with one of its counterfactuals, which only the method "pairing" sees."""
    rows = len(units.y)
    other = np.random.default_rng(seed).integers(len(units.counterfactuals), size=rows)
    return TrainingSet(units.x, units.y, units.z, seed, units.counterfactuals[other, np.arange(rows)])
