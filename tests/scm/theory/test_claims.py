"""The built-in claims: the manual's verdicts and counterexamples, against brute force."""

import math
import random
import re
from fractions import Fraction as F
from pathlib import Path

import pytest

import scm
from scm.theory.search.generation import design_for, random_candidate, widened
from tests.scm.theory.every_unit import EveryUnit
from tests.scm.theory.test_conjectures import holds

PAGE = (Path(__file__).parents[3] / "docs" / "claims.md").read_text("utf-8")
ROWS = re.findall(r"^\| `([a-z-]+)` \| .* \| (False|Held on)[^|]*\| (?:`(.*)` )?\|$", PAGE, re.MULTILINE)
COUNTEREXAMPLES = {name: model for name, verdict, model in ROWS if verdict == "False"}
UNBROKEN = [name for name, verdict, _ in ROWS if verdict != "False"]


def model_of(line):
    noise, equations, roles = {}, {}, {"y": "Y", "z": "Z"}
    for part in line.split("; "):
        name, sign, value = (*part.split(" ", 2), None)[:3]
        if name == "selection":
            roles["selection"] = sign
        elif sign == "~":
            noise[name] = value.strip("()").split(", ")
        elif name == "X" or value.startswith("(Z1"):
            roles[name.lower()] = value.strip("()").split(", ")
        else:
            equations[name] = value
    return scm.SCM(noise, equations, roles)


def no_flip_margin(truth):
    unchanged = truth.mean(lambda unit: len({world["F"] for world in unit["worlds"]}) == 1)
    return unchanged - abs(2 * truth.mean(lambda unit: unit["F"]) - 1)


def has_price(truth):
    def label_mean(unit, z):
        return truth.mean(lambda other: other["y"], lambda other: (other["m"], other["z"]) == (unit["m"], z))

    share = truth.mean(lambda unit: unit["z"][0])
    spread = truth.mean(lambda unit: (label_mean(unit, (1,)) - label_mean(unit, (0,))) ** 2)
    invariant, bayes = (truth.risk(truth.rule(features), "training") for features in "mx")
    return invariant - bayes == share * (1 - share) * spread


def balancing_is_invariant(truth):
    balanced, invariant = truth.rule("x", "balanced"), truth.rule("m")
    return all(balanced(unit) == invariant(unit) for unit in truth.units if unit["training"])


def beats_chance(truth, features):
    rules = truth.rule(features, "balanced"), truth.rule([])
    risk, chance = (truth.risk(rule, "worst", "cross-entropy") for rule in rules)
    return risk <= chance + 1e-12


CONCLUSIONS = {
    "parity-from-invariance": lambda truth: truth.independent("m", "z"),
    "parity-from-invariance-at-a-root": lambda truth: truth.independent("m", "z"),
    "invariance-from-parity": lambda truth: all(len({w["F"] for w in u["worlds"]}) == 1 for u in truth.units),
    "no-flip-range": lambda truth: no_flip_margin(truth) >= 0,
    "no-flip-range-is-slack": lambda truth: no_flip_margin(truth) > 0,
    "price-of-invariance": has_price,
    "price-of-invariance-with-z-hidden": has_price,
    "balancing-gives-invariance": balancing_is_invariant,
    "balancing-without-pure-spuriousness": balancing_is_invariant,
    "balancing-in-the-causal-graph": balancing_is_invariant,
    "uncorrelating-beats-chance": lambda truth: beats_chance(truth, "R"),
    "balancing-beats-chance": lambda truth: beats_chance(truth, "x"),
    "calibration-of-invariant-inputs": lambda truth: truth.independent("y", "z", "m"),
    "calibration-of-invariant-predictors": lambda truth: truth.independent("y", "z", "F"),
    "one-signature-for-all": lambda truth: truth.independent("m", "z") or truth.independent("m", "z", "y"),
}


def test_the_manual_lists_every_claim():
    assert sorted(name for name, _, _ in ROWS) == scm.claim_names() == sorted(CONCLUSIONS)


@pytest.mark.parametrize("name", COUNTEREXAMPLES)
def test_each_counterexample_in_the_manual_refutes_its_claim(name):
    model = model_of(COUNTEREXAMPLES[name])
    assert scm.verify(model, conjectures=[name]).statements[name].repaired == "refuted"
    assert not CONCLUSIONS[name](EveryUnit(model))


@pytest.mark.parametrize("name", UNBROKEN)
def test_brute_force_breaks_none_of_the_others(name):
    claim, choose, tested = scm.as_statement(name), random.Random(3).randrange, 0
    while tested < 12:
        candidate = random_candidate(widened(design_for(claim, choose), choose), choose)
        problem = scm.Problem(candidate.model(), family=candidate.family, loss=claim.loss or "squared")
        verdict = claim.judge(problem).verdict
        if verdict != "not-applicable" and math.prod(map(len, candidate.noise.values())) <= 150:
            tested += 1
            assert verdict != "refuted" and CONCLUSIONS[name](EveryUnit(problem.model))


def test_the_search_finds_the_witness_to_balancing_without_pure_spuriousness():
    found = scm.falsify("balancing-without-pure-spuriousness", models=15)
    assert len(found.model.order) == 3 and not balancing_is_invariant(EveryUnit(found.model))


def test_the_manual_says_which_are_proved():
    names = re.findall(r"^\| `([a-z-]+)` .*Proved on general models", PAGE, re.MULTILINE)
    assert len(names) == 3 and scm.prove(conjectures=names).passed


@pytest.mark.parametrize("unchanged", [F(1, 3), F(1, 2), F(9, 10), F(1)])
def test_every_chance_of_no_flip_in_the_range_is_reached(unchanged):
    p, flips = F(1, 3), (1 - unchanged) / 2
    noise = {"Z": ["1/2", "1/2"], "Y": ["1/2", "1/2"], "T": [1 - p - flips, p - flips, flips, flips]}
    model = scm.SCM(
        noise, {"A": "T if T < 2 else Z if T == 2 else 1 - Z", "F": "A"}, scm.Roles(["A"], "Y", "Z")
    )
    assert scm.verify(model, conjectures=["no-flip-range"]).statements["no-flip-range"].repaired == "verified"
    assert holds(f"P(F == 1) == 1/3 and P(F(Z=0) == F(Z=1)) == {unchanged}", model) is True
