"""Bounds against the exact engine: they hold for random models, and a model attains each end."""

import random
from fractions import Fraction as F
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from estimators import ContradictionError, bounds, tian_pearl

ENGINE = {
    "pn": ("Y(X=0) != 1", "X == 1 and Y == 1"),
    "ps": ("Y(X=1) == 1", "X == 0 and Y != 1"),
    "pns": ("Y(X=1) == 1 and Y(X=0) != 1", None),
    "harm": ("Y(X=1) != 1 and Y(X=0) == 1", None),
}
EVENTS = {
    ("Y1>Y0", None): ("Y(X=1) > Y(X=0)", None),
    ("Y=1, Y0!=1", None): ("Y == 1 and Y(X=0) != 1", None),
    ("Y(1)>=1", "Y0=0"): ("Y(X=1) >= 1", "Y(X=0) == 0"),
    ("X=0, Y1=0", "Y=0"): ("X == 0 and Y(X=1) == 0", "Y == 0"),
}


def random_model(rng, k, m, arms, strata, monotone, exogenous):
    """C -> Z -> X -> Y, with C acting on all, and U on Y and (unless exogenous) on X."""

    def law(size):
        weights = [rng.randint(1, 5) for _ in range(size)]
        return [F(weight, sum(weights)) for weight in weights]

    def table(parents, sizes, output):
        return scm.Table(parents, [[*row, output(*row)] for row in product(*map(range, sizes))])

    units = max(k, 4)
    order = sorted if monotone else list
    outcomes = {
        key: order(rng.randrange(m) for _ in range(k)) for key in product(range(strata), range(units))
    }
    noise = {"C": law(strata), "U": law(units), "V": law(5), "W": law(units)}
    return scm.SCM(
        noise,
        {
            "Z": table(["C", "V"], [strata, 5], lambda c, v: v if v < arms else rng.randrange(arms)),
            "X": table(
                ["C", "Z", "W" if exogenous else "U"],
                [strata, arms, units],
                lambda c, z, u: u if z == 0 and u < k else rng.randrange(k),
            ),
            "Y": table(["C", "U", "X"], [strata, units, k], lambda c, u, x: outcomes[c, u][x]),
        },
    )


def tables(model, k, m, arms, strata):
    """P(c, Y_x = y) as [c][x][y], and P(c, z, x, y)."""

    def joint(variables, sizes):
        present = [(variable, size) for variable, size in zip(variables, sizes, strict=True) if size > 1]
        cells = np.zeros([size for _, size in present], object)
        for key, share in model.distribution([variable for variable, _ in present]).items():
            cells[tuple(int(str(value).removeprefix("C=")) for value in key)] = share
        return cells

    trial = np.stack([joint(["C", scm.at("Y", X=x)], [strata, m]) for x in range(k)], axis=-2)
    return trial, joint(["C", "Z", "X", "Y"], [strata, arms, k, m])


def value(model, name, event):
    if name == "ace":
        return model.probability("Y(X=1) == 1") - model.probability("Y(X=0) == 1")
    try:
        return model.probability(*(EVENTS[event] if name == "event" else ENGINE[name]))
    except CfinvError:  # the evidence is impossible in this model
        return None


@pytest.mark.parametrize("seed", range(30))
def test_the_truth_is_inside_and_a_model_attains_each_end(seed):
    rng = random.Random(seed)
    k, m, strata = rng.choice([2, 2, 3]), rng.choice([2, 2, 3]), rng.choice([1, 2])
    monotone, exogenous = rng.random() < 0.3, rng.random() < 0.3
    arms = 1 if exogenous else rng.choice([1, 1, 2, 5 - k])
    sources = rng.choice(["observed", "both"] + ["trial"] * (arms == 1 and not exogenous))
    event, sizes = rng.choice(list(EVENTS)), (k, m, arms, strata)
    model = random_model(rng, *sizes, monotone, exogenous)
    trial, observed = tables(model, *sizes)
    found = bounds(
        None if sources == "observed" else trial,
        None if sources == "trial" else observed,
        treated=1,
        untreated=0,
        outcome=1,
        instrument="Z" if arms > 1 else None,
        covariates=["C"] * (strata > 1),
        monotone=monotone,
        exogenous=exogenous,
        event=event[0],
        given=event[1],
    )
    for name, bound in found.quantities.items():
        truth = value(model, name, event)
        assert truth is None or bound.lower <= truth <= bound.upper
        for end in ("lower", "upper") if bound.lower is not None else ():
            witness = found.witness(name, end)
            assert value(witness, name, event) == getattr(bound, end)
            its_trial, its_observed = tables(witness, *sizes)
            assert sources == "observed" or (its_trial == trial).all()
            assert sources == "trial" or (its_observed == observed).all()
            assert not monotone or witness.probability("Y(X=1) < Y(X=0)") == 0
            if exogenous or arms > 1:
                assert witness.d_separated("X" if exogenous else "Z", "U", ["C"] * (strata > 1))


cell = st.sampled_from([0, 0, 1, 2, 3, 7])
table = st.lists(st.lists(cell, min_size=2, max_size=2), min_size=2, max_size=2).filter(np.any)


@settings(max_examples=150)
@given(st.tuples(st.none() | table, st.none() | table).filter(any), st.booleans(), st.booleans())
def test_closed_forms_equal_the_linear_program(data, monotone, exogenous):
    closed = tian_pearl(*data, monotone=monotone, exogenous=exogenous)
    try:
        exact = bounds(*data, monotone=monotone, exogenous=exogenous, limits=False)
    except ContradictionError:
        assert not closed.consistent and np.isnan(closed.pns).all()
        return
    assert closed.consistent
    for name, bound in exact.quantities.items():
        expected = np.array([bound.lower, bound.upper], float)
        np.testing.assert_allclose(getattr(closed, name), expected, atol=1e-12, err_msg=name)


def test_closed_forms_keep_the_shape_of_many_strata():
    observed = np.random.default_rng(0).integers(1, 50, (3, 5000, 2, 2))
    found = tian_pearl(observational=observed, exogenous=True, monotone=True)
    risks = observed[..., 1] / observed.sum(axis=-1)
    is_harmless = observed[..., 1, 1] * observed[..., 0, 0] >= observed[..., 0, 1] * observed[..., 1, 0]
    assert (found.consistent == is_harmless).all()
    expected = np.where(is_harmless, 1 - risks[..., 0] / risks[..., 1], np.nan)
    np.testing.assert_allclose(found.pn.lower, expected, atol=1e-12)
    assert not (found.pn.lower > found.pn.upper).any()
    assert len(found.to_frame()) == 15000 and "15,000 strata" in str(found)
    assert len(found.plot().axes) == 3


@pytest.mark.parametrize(
    "tables", [[[1, -1], [1, 1]], [[1, np.nan], [1, 1]], [[1, 2, 3]], [["a", 1], [1, 1]]]
)
def test_closed_forms_refuse_what_are_not_counts(tables):
    with pytest.raises(CfinvError):
        tian_pearl(tables)
