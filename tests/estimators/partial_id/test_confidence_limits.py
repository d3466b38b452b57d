import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.bounds_coverage import EVEN, SCENARIOS, Scenario, coverage
from cfinv.stats import Estimate
from estimators import bounds
from estimators.partial_id.confidence import melding


def limits(bound):
    return bound.confidence_lower, bound.confidence_upper


def exact_interval(successes, n, level):
    return stats.binomtest(successes, n).proportion_ci(level)


@pytest.mark.parametrize("events", [0, 3, 40])
def test_one_proportion_gets_clopper_and_pearsons_limits(events):
    """With a huge untreated arm that has no events, the effect is the treated arm's risk."""
    found = bounds([[10**9, 0], [100 - events, events]])
    assert limits(found.ace) == pytest.approx(exact_interval(events, 100, 0.95), abs=2e-3)


def test_projected_limits_are_clopper_and_pearsons_at_bonferronis_level():
    found = bounds([[70, 30], [97, 3]], event="Y1=1", confidence=0.9)
    assert limits(found.event) == pytest.approx(exact_interval(3, 100, 0.95), abs=1e-9)


def test_large_samples_give_the_textbook_risk_ratio_limits():
    found = bounds(observational=[[9000, 1000], [7000, 3000]], exogenous=True, monotone=True)
    error = np.sqrt(0.9 / 1000 + 0.7 / 3000)
    expected = 1 - np.exp(-np.log(3) + np.array([1.96, -1.96]) * error)
    assert limits(found.pn) == pytest.approx(expected, abs=1e-3)


def test_adjustment_gives_the_textbook_limits_for_a_standardised_difference():
    table = np.array([[[900, 100], [160, 40]], [[200, 200], [300, 700]]]) * 20
    sizes, arms = table.sum(axis=(1, 2)), table.sum(axis=2)
    weights, risks = sizes / sizes.sum(), table[..., 1] / arms
    effects = risks[:, 1] - risks[:, 0]
    variance = weights**2 @ (risks * (1 - risks) / arms).sum(axis=1)
    variance += weights @ (effects - weights @ effects) ** 2 / sizes.sum()
    expected = weights @ effects + np.array([-1.96, 1.96]) * np.sqrt(variance)
    assert limits(bounds(observational=table, adjust="C").ace) == pytest.approx(expected, abs=5e-4)


def test_the_scale_of_survey_weights_changes_nothing_but_their_spread_widens_the_limits():
    def effect(weights):
        frame = pd.DataFrame({"x": [0, 0, 1, 1] * 2, "y": [0, 1] * 4, "n": [80, 20, 60, 40] * 2})
        frame["w"] = np.repeat(weights, 4)
        return bounds(None, frame, cause="x", effect="y", count="n", weight="w", exogenous=True).ace

    plain, scaled, spread = effect([1, 1]), effect([1000, 1000]), effect([1, 9])
    assert plain.lower == scaled.lower == spread.lower
    assert limits(scaled) == pytest.approx(limits(plain))
    kish_factor = np.sqrt(2 * (1 + 81) / 100)
    assert np.ptp(limits(spread)) / np.ptp(limits(plain)) == pytest.approx(kish_factor, rel=0.04)


def test_limits_cover_at_corners_where_plain_draws_do_not(monkeypatch):
    scenario = Scenario(None, [EVEN] * 4, 40_000, {"adjust": "C"})
    monkeypatch.setattr(melding, "_DRAWS_IN_TAIL", (25, 25))
    monkeypatch.setattr(melding, "_CHUNK", 4000)
    assert min(coverage(scenario, 40)[0].values()) >= 0.85

    def plain_draws(sign, estimated, drawn):
        return (np.maximum if sign > 0 else np.minimum)(drawn[0], drawn[-1])

    monkeypatch.setattr(melding, "_moved_end", plain_draws)
    assert coverage(scenario, 20)[0]["pns"] <= 0.7


@pytest.mark.parametrize("title", ["Instrument, rare events", "Exogenous, case-control"])
def test_limits_cover_rare_events(title):
    assert min(coverage(SCENARIOS[title], 20)[0].values()) >= 0.9


def test_projected_limits_close_in_on_the_bounds_as_the_sample_grows():
    table = np.array([[[[40, 10], [5, 5]], [[10, 10], [20, 40]]], [[[9, 9], [1, 2]], [[2, 3], [9, 9]]]])
    small, large = (bounds(None, table * n, instrument="Z", covariates="C") for n in (1, 10**6))
    for name, bound in large.quantities.items():
        assert limits(bound) == pytest.approx((bound.lower, bound.upper), abs=5e-3)
        assert np.ptp(limits(small.quantities[name])) > np.ptp(limits(bound))


def test_limits_are_an_estimate_with_a_value_only_where_the_bounds_meet():
    found = bounds([[10**9, 0], [60, 40]], [[9, 0], [1, 1]])
    assert isinstance(found.ace.limits, Estimate)
    assert (found.ace.limits.value, found.ace.limits.n) == (0.4, 10**9 + 111)
    wide = bounds([[70, 30], [60, 40]]).pns
    assert np.isnan(wide.limits.value) and f"{wide.limits:.1f}" == "[0.0, 0.5]"


def test_the_frame_holds_floats_with_nan_for_what_is_undefined():
    frame = (
        bounds(None, [[3, 1], [4, 0]], limits=False).to_frame().set_index("quantity").drop(columns="group")
    )
    assert (frame.dtypes == np.float64).all() and frame.loc["pn"].isna().all()
    assert frame.loc["pns", ["lower", "upper"]].tolist() == [0, 3 / 8]


def test_shares_get_no_limits():
    found = bounds([[0.6, 0.4], [0.3, 0.7]])
    assert (found.confidence, found.pns.confidence_lower, found.basis) == (None, None, "exact")
