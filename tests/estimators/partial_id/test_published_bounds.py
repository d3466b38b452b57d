"""Worked examples from the literature, as exact fractions."""

from fractions import Fraction as F

import pytest

from estimators import ContradictionError, bounds, tian_pearl

EVEN = [[1, 1], [1, 1]]
DRUG_TRIAL, DRUG_SURVEY = [[986, 14], [984, 16]], [[972, 28], [998, 2]]
LEUKEMIA = [[59010, 16], [69130, 30]]
WOMEN_TRIAL, WOMEN_SURVEY = [[790, 210], [511, 489]], [[180, 420], [1022, 378]]
BOTH = {"monotone": True, "exogenous": True}

BINARY = {
    "coin": (EVEN, EVEN, {}, {"pn": "0 1", "ps": "0 1", "pns": "0 1/2"}),
    "coin, wrongly monotone": (EVEN, EVEN, {"monotone": True}, {"pn": "0", "ps": "0", "pns": "0"}),
    "firing squad": ([[1, 1], [0, 2]], [[1, 0], [0, 1]], {}, {"pn": "0", "ps": "1", "pns": "1/2"}),
    "drug suit": (DRUG_TRIAL, DRUG_SURVEY, {}, {"pn": "1", "ps": "1/486 5/162", "pns": "1/500 2/125"}),
    "drug suit, monotone": (
        DRUG_TRIAL,
        DRUG_SURVEY,
        {"monotone": True},
        {"pn": "1", "ps": "1/486", "pns": "1/500"},
    ),
    "drug suit, survey alone": (None, DRUG_SURVEY, {}, {"pn": "0 1", "ps": "0 1", "pns": "0 487/1000"}),
    "drug suit, trial as exogenous": (DRUG_TRIAL, None, BOTH, {"pn": "1/8"}),
    "leukemia": (
        None,
        LEUKEMIA,
        BOTH,
        {"pns": "33211/204111908", "pn": "33211/88539", "ps": "33211/204056580"},
    ),
    "leukemia, exogenous": (
        None,
        LEUKEMIA,
        {"exogenous": True},
        {"pns": "33211/204111908 3/6916", "pn": "33211/88539 1", "ps": "33211/204056580 29513/68018860"},
    ),
    "women": (WOMEN_TRIAL, WOMEN_SURVEY, {}, {"pns": "279/1000", "harm": "0", "pn": "1", "ps": "1"}),
    "women, trial alone": (WOMEN_TRIAL, None, {}, {"pns": "279/1000 489/1000"}),
    "exogenous 0.7 and 0.4": (None, [[0.3, 0.2], [0.15, 0.35]], {"exogenous": True}, {"pns": "3/10 3/5"}),
}


def ends(bound):
    return bound.lower, bound.upper


@pytest.mark.parametrize("case", BINARY)
def test_binary_examples(case):
    experimental, observational, assumed, expected = BINARY[case]
    exact = bounds(experimental, observational, limits=False, **assumed)
    closed = tian_pearl(experimental, observational, **assumed)
    for name, text in expected.items():
        wanted = F(text.split()[0]), F(text.split()[-1])
        assert ends(getattr(exact, name)) == wanted
        assert tuple(getattr(closed, name)) == pytest.approx(wanted, rel=1e-9, abs=1e-12)


def test_the_coin_itself_attains_the_upper_bounds_from_its_tables():
    from scm import SCM, causation

    coin = causation(SCM({"X": ["1/2", "1/2"], "C": ["1/2", "1/2"]}, {"Y": "X == C"}), "X", "Y")
    found = bounds(EVEN, EVEN)
    assert (
        (coin.pn, coin.ps, coin.pns) == (found.pn.upper, found.ps.upper, found.pns.upper) == (1, 1, F(1, 2))
    )


def test_the_drug_suit_is_not_exogenous():
    with pytest.raises(
        ContradictionError, match=r"exogeneity.*0\.016 > 0\.002.*noise cannot explain"
    ) as caught:
        bounds(DRUG_TRIAL, DRUG_SURVEY, exogenous=True)
    assert caught.value.noise_could_explain is False
    assert not tian_pearl(DRUG_TRIAL, DRUG_SURVEY, exogenous=True).consistent


def test_unit_selection():
    payoffs = {"complier": 100, "always": -60, "never": 0, "defier": -140}
    assert ends(bounds([[175, 175], [88, 262]], payoffs=payoffs).benefit) == (F(-36, 7), F(-4, 35))


def test_treatment_choice_is_narrower_than_its_published_bounds():
    trial, survey = [[80, 7, 213], [184, 29, 87], [87, 189, 24]], [[238, 20, 7], [10, 77, 259], [147, 72, 70]]
    assert ends(bounds(trial, survey, event="Y0=2,Y1=0,Y2=1").event) == (F(19, 300), F(89, 900))


@pytest.mark.parametrize(("event", "expected"), [("Y2=0", (F(85, 118), 1)), ("Y3=0", (0, F(5, 118)))])
def test_institute(event, expected):
    trial, survey = [[53, 247], [269, 31], [234, 66], [151, 149]], [[92, 58], [55, 118], [24, 231], [599, 23]]
    assert ends(bounds(trial, survey, event=event, given="X=1,Y=1").event) == expected


def test_vitamin_a():
    found = bounds(observational=[[[74, 11514], [0, 0]], [[34, 2385], [12, 9663]]], instrument="Z")
    assert ends(found.ace) == (F(-3409434, 17518159), F(188975, 35036318))
