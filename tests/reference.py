"""Brute force, sharing no computation with the library: every noise setting, in plain Python Fractions."""

import itertools
import math
from collections import defaultdict
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from scm.io.model_files import to_document


def _entries(section):
    if isinstance(section, list):
        return list(enumerate(section))
    return [(int(key) if key.lstrip("-").isdigit() else key, entry) for key, entry in section.items()]


class BruteForce:
    def __init__(self, model):
        document = to_document(model)
        self.noise = {
            name: [(v, Fraction(p)) for v, p in _entries(law)] for name, law in document["noise"].items()
        }
        self.equations = {}
        for name in (name for name in model.order if name in document["equations"]):
            equation = document["equations"][name]
            if isinstance(equation, str):
                self.equations[name] = compile(equation, name, "eval")
            else:
                self.equations[name] = (
                    equation["parents"],
                    {tuple(row[:-1]): row[-1] for row in equation["rows"]},
                )
        self.roles = document.get("roles", {})
        self.selection = {
            (y, z): Fraction(chance)
            for y, row in _entries(self.roles.get("selection", []))
            for z, chance in _entries(row)
        }

    def units(self):
        for setting in itertools.product(*self.noise.values()):
            yield (
                {name: value for name, (value, _) in zip(self.noise, setting, strict=True)},
                math.prod(p for _, p in setting),
            )

    def solve(self, noise, **do):
        values = noise | do
        for name, equation in self.equations.items():
            if name not in do:
                if isinstance(equation, tuple):
                    values[name] = equation[1][tuple(values[parent] for parent in equation[0])]
                else:
                    values[name] = eval(equation, {}, values)
        return values

    def keep(self, values):
        return self.selection[values[self.roles["y"]], values[self.roles["z"]]] if self.selection else 1

    def distribution(self, variables, given=(), selected=True):
        """``given`` holds (variable, value) pairs. An empty answer means impossible evidence."""
        law = defaultdict(Fraction)
        for noise, chance in self.units():

            def value(variable, noise=noise):
                return self.solve(noise, **dict(variable.world))[variable.name]

            if all(value(variable) == wanted for variable, wanted in given):
                law[tuple(map(value, variables))] += chance * (
                    self.keep(self.solve(noise)) if selected else 1
                )
        return normalised(law)


def normalised(law):
    total = sum(law.values())
    return {key: weight / total for key, weight in law.items() if weight}


def marginal(law, key):
    totals = defaultdict(Fraction)
    for outcome, chance in law.items():
        totals[key(*outcome)] += chance
    return totals


def independent(law, key):
    """Whether a and b are independent given c, where key gives (a, b, c)."""
    joint = marginal(law, key)
    ac, bc, c = (
        marginal(joint, part) for part in (lambda a, b, c: (a, c), lambda a, b, c: (b, c), lambda a, b, c: c)
    )
    return all(joint.get((a, b, g), 0) * c[g] == ac[a, g] * bc[b, h] for a, g in ac for b, h in bc if g == h)


class Theory:
    """Laws are keyed by (x, m, y, z, u). Labels must be numbers."""

    def __init__(self, model, family, loss="squared"):
        self.brute, self.family, self.loss = BruteForce(model), family, loss
        roles = self.brute.roles
        units = [(noise, chance, self.brute.solve(noise)) for noise, chance in self.brute.units()]
        levels = {values[roles["z"]] for _, _, values in units}
        label = {}
        links = {
            frozenset(self.input(self.brute.solve(noise, **{roles["z"]: z})) for z in levels)
            for noise, chance, _ in units
            if chance
        }
        for link in links:
            merged = link.union(*(label.get(x, ()) for x in link))
            label.update(dict.fromkeys(merged, merged))
        self.components = set(label.values())
        population, training = defaultdict(Fraction), defaultdict(Fraction)
        for _, chance, values in units:
            if chance:
                x = self.input(values)
                outcome = (
                    x,
                    label[x],
                    values[roles["y"]],
                    values[roles["z"]],
                    values.get(roles.get("confounder")),
                )
                population[outcome] += chance
                training[outcome] += chance * self.brute.keep(values)
        self.population, self.training = normalised(population), normalised(training)
        self.labels = marginal(self.training, lambda x, m, y, z, u: y)

    def input(self, values):
        return tuple(values[name] for name in self.brute.roles["x"])

    def marginal_signature(self):
        return independent(self.training, lambda x, m, y, z, u: (m, z, None))

    def conditional_signature(self):
        return independent(self.training, lambda x, m, y, z, u: (m, z, y))

    def purely_spurious(self):
        return independent(self.training, lambda x, m, y, z, u: (x, y, (m, z)))

    def z_uninformative(self):
        return independent(self.population, lambda x, m, y, z, u: (y, z, m))

    def additive_mean(self):
        """Whether least squares fits E[Y | m, u] exactly with one effect for each m and each u."""
        mass = marginal(self.population, lambda x, m, y, z, u: (m, u))
        total = marginal({o: p * o[2] for o, p in self.population.items()}, lambda x, m, y, z, u: (m, u))
        effects = list({(side, pair[side]) for pair in mass for side in (0, 1)})
        design = np.array([[pair[side] == value for side, value in effects] for pair in mass], dtype=float)
        means = np.array([float(total[pair] / mass[pair]) for pair in mass])
        return np.allclose(design @ np.linalg.lstsq(design, means)[0], means, rtol=0, atol=1e-10)

    @cached_property
    def vertices(self):
        """Every extreme compatible domain, as a law."""
        selection = self.family == "selection"
        cells = defaultdict(dict)
        for outcome, chance in (self.population if selection else self.training).items():
            cells[outcome[2:4] if selection else outcome[4]][outcome] = chance
        laws = [normalised(law) for law in cells.values()]
        columns = [marginal(law, lambda x, m, y, z, u: y) for law in laws]
        found = []
        for size in range(len(self.labels) if selection else 1, len(self.labels) + 1):
            for chosen in itertools.combinations(range(len(laws)), size):
                shares = _solve(
                    [[columns[cell][y] for cell in chosen] + [share] for y, share in self.labels.items()]
                )
                if shares and min(shares) > 0:
                    found.append(
                        {
                            o: share * p
                            for cell, share in zip(chosen, shares, strict=True)
                            for o, p in laws[cell].items()
                        }
                    )
        return found

    def best(self, law):
        """The best prediction for each component that occurs."""
        joint, mass = marginal(law, lambda x, m, y, z, u: (m, y)), marginal(law, lambda x, m, y, z, u: m)
        if self.loss == "squared":
            return {m: sum(y * joint[m, y] for y in self.labels) / mass[m] for m in mass}
        return {m: {y: joint[m, y] / mass[m] for y in self.labels} for m in mass}

    def transfers(self):
        trained = self.best(self.training)
        return all(trained.get(m) == value for law in self.vertices for m, value in self.best(law).items())

    def risk(self, law):
        """Of the invariant rule."""
        rule = self.best(self.training)
        if self.loss == "squared":
            mean = sum(y * share for y, share in self.labels.items())
            return sum(p * (y - rule.get(m, mean)) ** 2 for (_, m, y, _, _), p in law.items())
        chances = [(p, rule.get(m, self.labels)[y]) for (_, m, y, _, _), p in law.items()]
        return sum(-p * math.log(q) if q else math.inf for p, q in chances)

    def worst_case_risk(self):
        return max(map(self.risk, self.vertices))

    def minimax_value(self):
        """The greatest Bayes risk over mixtures of the vertices, by SLSQP in floats."""
        inputs, labels = sorted({outcome[0] for law in self.vertices for outcome in law}), sorted(self.labels)
        tables = np.zeros((len(self.vertices), len(inputs), len(labels)))
        for index, law in enumerate(self.vertices):
            for (x, _, y, _, _), chance in law.items():
                tables[index, inputs.index(x), labels.index(y)] += float(chance)

        def negated_bayes_risk(shares):
            joint = np.tensordot(shares.clip(0), tables, 1) + 1e-15
            posterior = joint / joint.sum(axis=1, keepdims=True)
            squared = (np.array(labels) - (posterior @ labels)[:, None]) ** 2
            losses = squared if self.loss == "squared" else -np.log(posterior)
            return -(joint * losses).sum(), -np.tensordot(tables, losses, 2)

        count = len(tables)
        simplex = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
        options = {"bounds": [(1e-10, 1)] * count, "constraints": simplex, "tol": 1e-13, "jac": True}
        return -minimize(negated_bayes_risk, np.full(count, 1 / count), **options).fun

    def minimax(self):
        return self.worst_case_risk() < self.minimax_value() + 1e-7


def _solve(rows):
    """The one solution of an augmented system, or None."""
    unknowns = len(rows[0]) - 1
    for column in range(unknowns):
        pivot = next((index for index in range(column, len(rows)) if rows[index][column]), None)
        if pivot is None:
            return None
        rows[column], rows[pivot] = rows[pivot], rows[column]
        top = [entry / rows[column][column] for entry in rows[column]]
        rows = [
            top if i == column else [a - row[column] * b for a, b in zip(row, top, strict=True)]
            for i, row in enumerate(rows)
        ]
    return None if any(row[-1] for row in rows[unknowns:]) else [row[-1] for row in rows[:unknowns]]
