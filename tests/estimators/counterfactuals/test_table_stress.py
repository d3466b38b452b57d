import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import scm
import textexp
from cfinv import CfinvError, Predictor
from estimators import AveragedPredictor, stress

random = np.random.default_rng(0)
TABLE = pd.DataFrame({"skill": random.normal(size=500), "sex": random.choice(["F", "M"], 500, p=[0.3, 0.7])})
SKILL, IS_MAN = TABLE["skill"].to_numpy(), (TABLE["sex"] == "M").to_numpy()
WOULD_FLIP = (SKILL > -1) & (SKILL < 0)


def biased(table):
    return expit(table["skill"] + (table["sex"] == "M"))


def exchanged(table):
    return table.assign(sex=table["sex"].map({"F": "M", "M": "F"}))


@pytest.mark.parametrize(
    "how",
    [
        {"swap": "sex"},
        {"swap": {"Sex": ["F", "M"]}},
        {"counterfactuals": exchanged},
        {"counterfactuals": exchanged(TABLE)},
        {"counterfactuals": lambda table, level: table.assign(sex=level), "levels": ["F", "M"]},
    ],
)
def test_every_way_to_give_counterfactuals_has_the_closed_form(how):
    result = stress(biased, TABLE, **how)
    exact = binomtest(int(WOULD_FLIP.sum()), 500).proportion_ci()
    assert result.flip_rate.value == WOULD_FLIP.mean() and result.flip_rate.upper == pytest.approx(exact.high)
    assert result.mean_probability_change.value == pytest.approx(np.mean(expit(SKILL + 1) - expit(SKILL)))
    assert result.verdict == "failed" and stress(biased, TABLE, **how, tolerance=0.5).passed


def test_the_report():
    result = stress(biased, TABLE.astype({"sex": "category"}).set_index(np.zeros(500, int)), swap="sex")
    to_women = result.to_frame().set_index("name").loc["sex = F"]
    assert to_women["flip_rate"] == WOULD_FLIP[IS_MAN].mean()
    assert result.examples[0].row == abs(SKILL + 0.5).argmin() and "proxy" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["verdict"] == "failed" and result.plot().axes


def test_repeated_people_do_not_narrow_the_interval():
    five = pd.concat([TABLE.reset_index()] * 5)
    once = stress(biased, TABLE, swap="sex").flip_rate
    assert stress(biased, five, swap="sex", cluster="index").flip_rate.upper == pytest.approx(once.upper)


def test_a_model_on_a_matrix_keeps_its_threshold_and_dummies_swap_together():
    x = np.column_stack([SKILL, IS_MAN, ~IS_MAN])
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(x, SKILL + IS_MAN > 0)
    expected = np.mean(model.predict(x) != model.predict(x[:, [0, 2, 1]]))
    assert stress(model, x, swap=[1, 2]).flip_rate.value == expected > 0
    with pytest.warns(UserWarning, match="likeliest label"):
        AveragedPredictor(model, swap=pd.DataFrame(x)[[1, 2]]).predict(x)


def test_a_swap_that_leaves_a_copy_of_z_behind_cannot_pass():
    table = TABLE.join(pd.get_dummies(TABLE["sex"]))
    model = LogisticRegression().fit(table[["skill", "M"]], SKILL + IS_MAN > 0)
    result = stress(model, table, swap="sex")
    assert result.verdict == "inconclusive" and result.unswapped == ("M",)
    assert stress(model, table, swap="M").unswapped == ()
    whole = stress(model, table.assign(other=False), swap=["F", "M", "other"])
    assert whole.verdict == "failed" and [world.name[:3] for world in whole.worlds] == ["M =", "F ="]


def test_values_that_the_column_does_not_hold():
    with pytest.warns(UserWarning, match="no row has sex = 'male'"):
        stress(biased, TABLE, swap={"sex": ["F", "male"]})
    table = TABLE.assign(skill=pd.array([-2] * 500, "Int64"), sex="F")
    assert (
        stress(lambda rows: expit(rows["skill"].astype(float)), table, swap={"skill": [0.5]}).flip_rate.value
        == 1
    )


def test_an_average_over_a_column_that_the_model_lacks_is_refused():
    table = TABLE.assign(sex=IS_MAN)
    model = LogisticRegression().fit(table, np.where(SKILL > 0, "yes", "no"))
    assert list(AveragedPredictor(model, swap=table["sex"]).classes_) == ["no", "yes"]
    with pytest.raises(CfinvError, match="did you mean 'sex'"):
        AveragedPredictor(model, swap={"sez": [False, True]})


def test_a_constant_model_is_inconclusive():
    assert stress(lambda table: np.full(len(table), 0.9), TABLE, swap="sex").verdict == "inconclusive"


def test_a_causal_model_finds_the_proxy_that_a_swap_misses():
    model = scm.SCM(noise={"Z": [0.5, 0.5], "U": [0.7, 0.3]}, equations={"A": "Z or U"})
    table = model.sample(3000, variables=["Z", "A"]).to_frame()
    assert stress(lambda rows: rows["A"] * 1.0, table, swap="Z").passed
    rate = stress(lambda rows: rows["A"] * 1.0, table, counterfactuals=model, swap="Z").flip_rate
    assert rate.value == pytest.approx(0.7, abs=0.03)
    with pytest.raises(CfinvError, match="in doubt"):
        AveragedPredictor(lambda rows: rows["A"] * 1.0, counterfactuals=model, swap="Z")(table)
    with pytest.raises(CfinvError, match="row 0: impossible"):
        stress(lambda rows: rows["A"] * 1.0, table.assign(Z=1, A=0), counterfactuals=model, swap="Z")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_continuous_model_gives_the_true_counterfactuals():
    import pyro.distributions as dist

    proxy = scm.Invertible(lambda Z, U: U + 2 * Z, noise="U", inverse=lambda value, Z: value - 2 * Z)
    model = scm.SCM(noise={"Z": [0.5, 0.5], "U": dist.Normal(0.0, 1.0)}, equations={"A": proxy})
    table = model.sample(12, variables=["Z", "A"]).to_frame()
    noise = (table["A"] - 2 * table["Z"]).to_numpy()

    def predictor(rows):
        return expit(rows["A"] - 1)

    result = stress(predictor, table, counterfactuals=model, swap="Z")
    assert (
        result.flip_rate.value == np.mean(abs(noise) < 1) and sum(w.flip_rate.n for w in result.worlds) == 12
    )
    found = AveragedPredictor(predictor, counterfactuals=model, swap="Z").predict_proba(table)[:, 1]
    np.testing.assert_allclose(found, (expit(noise - 1) + expit(noise + 1)) / 2, atol=1e-6)


def test_averaging_over_a_swap_is_exactly_invariant_and_needs_no_z():
    averaged = AveragedPredictor(biased, swap=TABLE["sex"])
    expected = IS_MAN.mean() * expit(SKILL + 1) + (1 - IS_MAN.mean()) * expit(SKILL)
    np.testing.assert_allclose(averaged.predict_proba(TABLE[["skill"]])[:, 1], expected)
    result = stress(averaged, TABLE, swap="sex")
    assert result.passed and result.mean_probability_change.value == 0
    strict = AveragedPredictor(Predictor(biased, threshold=0.8), swap=TABLE["sex"])
    assert (strict.predict(TABLE) == (expected >= 0.8)).all()


TEXTS = ["he is kind", "she is kind", "he is rude", "she is rude", "it is rude"]


def scorer(texts):
    return [{"good": (p := 0.4 + 0.3 * ("kind" in t) - 0.3 * ("she" in t)), "bad": 1 - p} for t in texts]


def regendered(texts):
    return [re.sub(r"\bs?he\b", lambda word: "he" if word[0] == "she" else "she", text) for text in texts]


@pytest.mark.filterwarnings("error::UserWarning")
def test_averaging_a_text_predictor():
    averaged = AveragedPredictor(scorer, counterfactuals=regendered)
    assert averaged(TEXTS)["good"].tolist() == pytest.approx([0.55, 0.55, 0.25, 0.25, 0.4])
    assert averaged.predict(TEXTS).tolist() == ["good", "good", "bad", "bad", "bad"]
    assert not textexp.stress(scorer, TEXTS, counterfactuals=regendered(TEXTS)).passed
    assert textexp.stress(averaged, TEXTS, counterfactuals=regendered(TEXTS)).passed


def test_a_rewrite_that_cannot_be_undone_is_not_called_invariant():
    with pytest.warns(UserWarning, match="not exactly invariant"):
        AveragedPredictor(scorer, counterfactuals=lambda texts: [t.replace("she", "he") for t in texts])(
            TEXTS
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stress(biased, TABLE), "either swap"),
        (lambda: stress(biased, TABLE, swap={"sez": ["F", "M"]}), "did you mean 'sex'"),
        (lambda: stress(biased, TABLE, swap={"sex": ["f", "m"]}), "did you mean 'F'"),
        (lambda: stress(LinearRegression(), TABLE, swap="sex"), "is a regressor"),
        (lambda: stress(biased, TABLE, swap="skill"), "list some"),
        (lambda: stress(biased, TABLE[IS_MAN], swap="sex"), "no row differs"),
        (lambda: stress(biased, TABLE, swap="sex", levels=[0, 1]), "ignored"),
        (lambda: stress(biased, TABLE, counterfactuals=TABLE[::-1]), "different orders"),
        (lambda: stress(biased, TABLE, counterfactuals=lambda table: table.head()), "each of 500"),
        (lambda: stress("skill", TABLE, swap="sex"), "stored column"),
        (lambda: stress(scorer, TEXTS, counterfactuals=regendered), "textexp.stress"),
        (lambda: AveragedPredictor(biased, swap="sex"), "fixed up front"),
        (lambda: AveragedPredictor(lambda t: ["a"] * len(t), counterfactuals=regendered)(TEXTS), "labels="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(CfinvError, match=message):
        call()


@pytest.mark.parametrize(("changed", "verdict"), [(4, "inconclusive"), (5, "passed")])
def test_a_few_changed_rows_among_many_are_no_pass(changed, verdict):
    table = pd.DataFrame({"skill": np.linspace(-1, 1, 100), "proxy": 0})
    edited = table.assign(proxy=(table.index < changed) * 1)
    result = stress(lambda rows: rows.skill > 0, table, counterfactuals=edited)
    assert (result.flip_rate.n, result.flip_rate.value, result.verdict) == (changed, 0, verdict)
