"""The simulator: sample a training domain, fit a grid of models, and score it against the truth."""

import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cfinv.errors import CfinvError, LimitError, located
from cfinv.progress import progress
from cfinv.structure import Structure
from estimators.mitigation.methods import METHODS, Method, resolve
from estimators.simulator.domains import GammaLine, compatible_domains, incompatible_shifts
from estimators.simulator.result import Simulation
from estimators.simulator.theory import exact_rules, implied_structure
from estimators.simulator.units import Encoding, Population, Units
from estimators.sweeps.choice import named_rule
from estimators.sweeps.metrics import Evaluation, Rows
from estimators.sweeps.runs import BASELINE, Run, Strengths, Trained, plan
from estimators.tabular.batches import TrainingSet
from estimators.tabular.grid import fit_grid
from estimators.tabular.networks import Network
from scm.examples.catalogue import example
from scm.model import SCM

MOST_RUNS = 2_000
MOST_NUMBERS = 200_000_000
PENALTY_STRENGTHS = (2, 8, 32, 128, 512)
_FEWEST_ROWS = 100
_MOST_VALIDATION_ROWS = 5_000
_TEST_ROWS = 40_000


def simulate(
    model: SCM | str = "graded-anti-causal",
    *,
    methods: Sequence[str | Method] = tuple(METHODS),
    strengths: Strengths | None = None,
    seeds: int = 5,
    gammas: Sequence[float] | None = None,
    family: str | None = None,
    shifts: Mapping[str, SCM] | None = None,
    rows: int = 10_000,
    network: Network | None = None,
    rule: str | None = None,
    seed: int = 0,
) -> Simulation:
    """Fit methods x strengths x seeds on samples of ``model``, and test them where the association differs.

    Args:
        model: a model with roles and discrete Y and Z, or the name of a built-in one.
        strengths: one list for all the methods that take a strength, or lists by method.
        seeds: how many times to draw ``rows`` training rows and a starting point.
        gammas: P(Y = Z) in each test domain. The default is 0.05 to 0.95, as far as the model reaches.
        family: whether the domains come by "selection" or by moving the confounder ("confounding").
        shifts: further test domains by name: models with the same roles, such as ``model.replace(...)``.
        rule: how validation data chooses a strength. The default is "signature" if the graph implies
            one, and "balanced" if not.
        seed: the same seed gives the same result.
    """
    model = example(model) if isinstance(model, str) else model
    by_name = {method.name: method for method in resolve(methods)}
    if strengths is None:
        strengths = {
            name: PENALTY_STRENGTHS for name in ("marginal", "conditional") if name in by_name
        } or None
    if (count := seeds * len(plan(list(by_name.values()), strengths))) > MOST_RUNS:
        raise LimitError(f"methods x strengths x seeds is {count:,} runs, and the limit is {MOST_RUNS:,}")
    runs = plan(list(by_name.values()), strengths, seeds)
    if rows < _FEWEST_ROWS or seed < 0:
        raise CfinvError(f"rows must be {_FEWEST_ROWS} or more and seed 0 or more, not {rows} and {seed}")
    structure, expectation = implied_structure(model)
    rule = rule or ("signature" if structure else "balanced")
    named_rule(rule)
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
            populations[f"shift {name}"] = units = encoding.population(shifted, _TEST_ROWS, test_seed)
        other_shifts[name] = Rows(f"shift {name}", units.y, units.z, weights=units.training)
    exact, edited = population.inputs is not None, (population.counterfactuals != population.x).any((0, 2))
    evaluation = Evaluation(
        Rows("validation", held.y, held.z),
        Rows("test", population.y, population.z, weights=population.training, exact=exact),
        compatible_domains(population, line, line.default_gammas() if gammas is None else gammas),
        other_shifts,
        edited if edited.any() else None,
    )
    references = exact_rules(model, line.family, encoding, populations, evaluation) if exact else {}

    inputs = {name: units.x for name, units in populations.items()}
    inputs |= {"validation": held.x, "counterfactual": np.concatenate(population.counterfactuals)}
    sets = [training_set(encoding.sample(model, rows, run_seed), run_seed) for run_seed in run_seeds]
    trained = _train(runs, by_name, sets, network or Network(), len(encoding.labels), inputs)
    return Simulation.collect(
        progress(trained, "scoring", len(runs)),
        evaluation,
        structure,
        rule,
        references=references,
        training_gamma=line.training_gamma,
        family=line.family,
        reachable_gammas=(line.lowest, line.highest),
        test_rows=None if exact else _TEST_ROWS,
        notes=(expectation,),
    )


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


def _train(
    runs: Sequence[Run],
    methods: Mapping[str, Method],
    sets: Sequence[TrainingSet],
    network: Network,
    labels: int,
    inputs: Mapping[str, np.ndarray],
) -> Iterator[Trained]:
    """Train now, and predict as each run is scored. The runs share the time equally."""
    settings = [run for run in runs if run.seed == 0]
    methods = {BASELINE: METHODS[BASELINE], **methods}
    start = time.perf_counter()
    grid = fit_grid(sets, [(methods[run.method], run.strength) for run in settings], network, labels)
    seconds = (time.perf_counter() - start) / len(runs)
    return (
        Trained(
            Run(run.method, run.strength, seed),
            {n: fit(x) for n, x in inputs.items()},
            fit.train_rows,
            seconds,
        )
        for run, fits in zip(settings, grid, strict=True)
        for seed, fit in enumerate(fits)
    )
