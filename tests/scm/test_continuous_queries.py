"""Queries by sampling and in closed form, against quadrature, linear algebra and the exact engine."""

from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LinearRegression

import scm
from cfinv import Basis, CfinvError

N = "normal(0, 1)"
LAW_SCHOOL = Path(__file__).parents[2] / "examples" / "law_school.toml"
GRID = np.linspace(-12, 12, 24_001)


def covers(estimate, truth, widest=0.05):
    """Within twice the 95% interval, which is no wider than it should be."""
    width = estimate.upper - estimate.lower
    return abs(estimate.value - truth) <= width <= widest


@pytest.fixture(scope="module")
def probit():
    return scm.SCM({"U": N, "ET": N, "EY": N}, {"T": "U + ET > 0", "Score": "T + U + EY", "Y": "Score > 1"})


def test_one_cause_with_many_children_is_answered_child_by_child():
    noise = {"X": ["1/2", "1/2"]} | {f"N{i}": ["9/10", "1/10"] for i in range(40)}
    model = scm.SCM(noise, {f"C{i}": f"X ^ N{i}" for i in range(40)})
    result = scm.counterfactual(model, {"X": 1, "C0": 0}, {"X": 0})
    assert (result.mean("C0"), result.mean("C39")) == (1, F(1, 10)) and "C39" in str(result)
    pair = scm.counterfactual(model, {"X": 1}, {"X": 0}, variables=["C1", "C2"]).to_frame()
    assert sorted(pair["P(row)"]) == pytest.approx([0.01, 0.09, 0.09, 0.81])


def test_a_linear_gaussian_unit_matches_the_textbook_formula():
    rng, names = np.random.default_rng(0), [f"V{i}" for i in range(7)]
    edges, loadings = np.tril(rng.normal(size=(7, 7)).round(2), -1), rng.normal(size=(7, 2)).round(2)
    equations = {
        name: " + ".join(
            f"{c} * {p}" for c, p in zip([*edges[i], *loadings[i]], [*names, "A", "B"], strict=True) if c
        )
        + f" + 0.01 * E{i} + 1"
        for i, name in enumerate(names)
    }
    model = scm.SCM(dict.fromkeys(["A", "B", *(f"E{i}" for i in range(7))], N), equations)
    inputs, seen, values = np.hstack([loadings, 0.01 * np.eye(7)]), [0, 2, 5], np.array([4.0, -3.0, 9.0])
    total = np.linalg.inv(np.eye(7) - edges)
    observing = (total @ inputs)[seen]
    gain = observing.T @ np.linalg.inv(observing @ observing.T)
    mean, covariance = gain @ (values - total.sum(1)[seen]), np.eye(9) - gain @ observing
    edges[1], inputs[1] = 0, 0  # V1 is set to 1
    total = np.linalg.inv(np.eye(7) - edges)
    result = scm.counterfactual(model, {names[i]: v for i, v in zip(seen, values, strict=True)}, {"V1": 1})
    assert result.basis is Basis.EXACT and result.method == "linear-Gaussian"
    last = (total @ inputs)[6]
    assert result.mean("V6") == pytest.approx(total[6].sum() + last @ mean, rel=1e-8)
    assert result.std("V6") == pytest.approx(np.sqrt(last @ covariance @ last), rel=1e-6)


def test_gaussian_observations_need_no_noise_of_their_own():
    model = scm.SCM({"U": N, "V": N, "T": ["1/2", "1/2"]}, {"A": "U + V", "B": "2 * A + U - U", "Y": "T + U"})
    assert scm.counterfactual(model, {"A": 3.0}, {"T": 1}).mean("Y") == pytest.approx(2.5)
    assert covers(model.probability("U > 1.5", given="A == 3"), 0.5)
    with pytest.raises(CfinvError, match="impossible evidence"):
        scm.counterfactual(model, {"A": 3.0, "B": 5.0}, {"T": 1})


def test_a_kink_is_not_taken_for_a_line():
    model = scm.SCM({"U": N, "E": N, "T": ["1/2", "1/2"]}, {"X": "U + E", "Y": "T + max(U, 4)"})
    result = scm.counterfactual(model, {"X": 8.0}, {"T": 0})  # U is N(4, 1/2)
    assert result.basis is Basis.ESTIMATED
    assert result.mean("Y") == pytest.approx(4 + np.sqrt(0.5 / (2 * np.pi)), abs=0.015)


def test_an_unlikely_unit_with_two_modes_is_tempered():
    noise = {"U": "normal(0.1, 1)", "E": "normal(0, 0.2)", "T": ["1/2", "1/2"]}
    result = scm.counterfactual(scm.SCM(noise, {"X": "U ** 2 + E", "Y": "T * U"}), {"X": 16.0}, {"T": 1})
    weights = stats.norm.pdf(GRID, 0.1) * stats.norm.pdf(16, GRID**2, 0.2)
    assert result.method == "sequential Monte Carlo" and result.r_hat < 1.05 and "R-hat" in str(result)
    error = result.std("Y") / np.sqrt(result.effective_draws)
    assert abs(result.mean("Y") - np.average(GRID, weights=weights)) < 4 * error < 0.4


def test_interval_evidence_reaches_a_far_tail():
    model = scm.SCM({"U": N, "E": N, "T": ["1/2", "1/2"]}, {"X": "U + E", "Y": "T + U"})
    for interval in ((0, 1), (9, None), pd.Interval(-0.001, 0.001)):
        low, high = interval if isinstance(interval, tuple) else (interval.left, interval.right)
        expected = stats.truncnorm.mean(low / 2**0.5, (high or np.inf) / 2**0.5, scale=2**0.5) / 2
        found = scm.counterfactual(model, {"X": interval}, {"T": 0}, draws=4000).mean("Y")
        assert found == pytest.approx(expected, abs=0.08)
    finite = scm.SCM({"Die": ["1/6"] * 6, "T": ["1/2", "1/2"]}, {"Y": "Die * T"})
    assert scm.counterfactual(finite, {"Die": (2, 4)}, {"T": 1}).mean("Y") == 3


def test_a_table_of_units_with_a_shift_and_an_empty_cell():
    model = scm.SCM({"U": N, "EX": N, "EY": N}, {"X": "U + EX", "Y": "2 * X + U + EY"})
    table = pd.DataFrame({"X": [1.0, 2.0, 1.0], "Y": [3.0, None, -1.0]}, index=list("abc"))
    result = scm.counterfactual(model, table, {"X": "X + 1"})
    assert result.basis is Basis.EXACT and result.mean("Y") == pytest.approx([5, 7, 1])
    assert result.to_frame().loc["b", "Y upper"] == pytest.approx(stats.norm.ppf(0.975, 7, 1.5**0.5))
    assert result.plot() and result.to_dict()["units"] and "3 units" in str(result)
    with pytest.raises(CfinvError, match="an interval is a tuple"):
        scm.counterfactual(model, {"X": [0, 1]}, {"X": 0})


def test_a_formula_with_exp_is_solved_for_its_noise():
    model = scm.SCM({"T": "bernoulli(0.3)", "E": N}, {"Y": "exp(T + 0.5 * E) / 2", "P": "sigmoid(log(Y))"})
    result = scm.counterfactual(model, {"T": 0, "Y": 3.0}, {"T": 1})
    assert result.basis is Basis.EXACT and result.mean("P") == pytest.approx(3 * np.e / (1 + 3 * np.e))
    assert model.probability("T == 1") == F(3, 10)
    chances = stats.norm.pdf(np.log(6), [0, 1], 0.5) * [0.7, 0.3]
    assert covers(model.probability("T == 1", given="Y == 3"), chances[1] / chances.sum())


def test_evidence_reaches_through_an_unobserved_equation():
    model = scm.SCM({"T": ["1/2", "1/2"], "E": N}, {"H": "T + E", "X": "exp(H)", "Rare": "H > 7"})
    assert scm.counterfactual(model, {"X": 2.0, "T": 0}, {"T": 1}).mean("X") == pytest.approx(2 * np.e)
    tail = model.expectation("E", given="Rare == 1 and T == 0", draws=4000)
    assert covers(tail, stats.truncnorm.mean(7, np.inf))


def test_causation_behind_thresholds_matches_quadrature(probit, cli, tmp_path):
    prior, treated = stats.norm.pdf(GRID), stats.norm.cdf(GRID)
    with_it, without = stats.norm.cdf(GRID), stats.norm.cdf(GRID - 1)
    helped = with_it - without
    result = scm.causation(probit, "T", "Y")
    assert result.basis is Basis.ESTIMATED
    assert covers(result.pn, prior @ (treated * helped) / (prior @ (treated * with_it)))
    assert covers(result.ps, prior @ ((1 - treated) * helped) / (prior @ ((1 - treated) * (1 - without))))
    assert covers(result.pns, np.average(helped, weights=prior))
    assert result.plot() and result.to_frame()["Lower"][0] == result.pn.lower
    probit.save(tmp_path / "model.toml")
    answer = cli("causation", tmp_path / "model.toml", "--cause", "T", "--effect", "Y", "--json").json
    assert (answer["pn"], answer["intervals"]["pn"]["upper"]) == (result.pn.value, result.pn.upper)
    answer = cli("query", tmp_path / "model.toml", "ate(T, Y)", "--json").json
    assert answer["basis"] == "estimated" and answer["value"] == pytest.approx(result.pns.value, abs=0.01)
    with pytest.raises(CfinvError, match="Score is continuous"):
        scm.causation(probit, "T", "Score")


def test_intervals_cover_as_often_as_they_claim(probit):
    weights = stats.norm.pdf(GRID) * stats.norm.cdf(GRID)
    truth = np.average(GRID, weights=weights)
    found = [probit.expectation("U", given="T == 1", draws=300, seed=seed) for seed in range(150)]
    assert 0.9 <= np.mean([each.lower <= truth <= each.upper for each in found]) < 0.995


@pytest.mark.parametrize("expression", ["Y(T=1, M=M(T=0)) - Y(T=0)", "Y(M=M + 2)", "Y(T=0) == Y"])
def test_a_finite_query_by_sampling_agrees_with_the_engine(expression):
    noise = {"T": ["1/3", "2/3"], "A": ["1/4", "3/4"], "B": ["2/5", "3/5"]}
    model = scm.SCM(
        noise, {"M": "T & A", "Y": "T * B + 2 * M"}, scm.Roles("M", "T", "A", None, [[1, 0.2], [0.5, 1]])
    )
    assert covers(
        model.expectation(expression, "Y > 0", draws=50_000), model.expectation(expression, "Y > 0"), 0.1
    )


def test_sampling_a_network_still_needs_a_coupling():
    table = {"parents": ["T"], "probabilities": [[0, [0.6, 0.4]], [1, [0.3, 0.7]]]}
    network = scm.SCM({"T": [0.5, 0.5], "E": N}, {"Y": table, "V": "Y + E"})
    assert covers(network.expectation("ate(T, V)"), 0.3)
    with pytest.raises(CfinvError, match="name a coupling"):
        network.probability("V(T=1) > V(T=0)")
    assert covers(network.with_coupling("independent").probability("V(T=1) > V(T=0)"), 0.7 * 0.6)


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("lognormal(0.5, 2)", stats.lognorm(2, scale=np.exp(0.5))),
        ("gamma(2, rate=4)", stats.gamma(2, scale=0.25)),
        ("Exponential(1 / 2)", stats.expon(scale=2)),
        ("student_t(3, 1, 2)", stats.t(3, 1, 2)),
        ("uniform(-1, 3)", stats.uniform(-1, 4)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("poisson(3)", stats.poisson(3)),
    ],
)
def test_named_distributions_as_noise_and_as_equations(text, law, tmp_path):
    scm.SCM({"A": text, "U": "uniform(0, 1)"}, {"B": {"distribution": text, "noise": "U"}}).save(
        tmp_path / "m.toml"
    )
    sample = scm.load(tmp_path / "m.toml").sample(4000).factual
    assert sample["B"] == pytest.approx(law.ppf(sample["U"]))
    assert (sample["A"] <= law.ppf(0.3)).mean() == pytest.approx(law.cdf(law.ppf(0.3)), abs=0.03)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("norml(0, 1)", "did you mean 'normal'"),
        ("normal(0)", r"write normal\(loc, scale\)"),
        ("normal(0, -1)", "out of range"),
        ("normal(X, 1)", "noise cannot depend on X"),
        ("normal(__import__('os').getpid(), 1)", "is not allowed"),
    ],
)
def test_a_bad_distribution(text, message):
    with pytest.raises(CfinvError, match=message):
        scm.SCM({"U": text})


def test_what_is_undefined_or_impossible_is_an_error(probit):
    with pytest.raises(CfinvError, match="NaN"):
        probit.probability("log(U) > 0")
    with pytest.raises(CfinvError, match="impossible evidence"):
        probit.probability("T == 1", given="U > 1 and U < 0", draws=1000)
    with pytest.raises(CfinvError, match="true or false"):
        probit.probability("U")


def test_the_law_school_unit_matches_quadrature():
    model = scm.load(LAW_SCHOOL)
    unit = {"Race": "black", "Sex": "male", "GPA": 3.4, "LSAT": 40}
    result = scm.counterfactual(model, unit, {"Race": "white"})
    rates = np.exp(3.4 + 0.1 * GRID)
    weights = (
        stats.norm.pdf(GRID) * stats.norm.pdf(3.4, 2.9 + 0.25 * GRID, 0.3) * stats.poisson.pmf(40, rates)
    )
    assert result.mean("GPA") == pytest.approx(3.7)
    assert result.mean("FYA") == pytest.approx(0.4 * np.average(GRID, weights=weights), abs=0.05)
    assert result.values["LSAT"].min() > 40


def test_counterfactual_fairness_on_the_law_school_model():
    model = scm.load(LAW_SCHOOL)
    residual = "GPA + 0.3 * (Race == 'black') - 0.1 * (Sex == 'female')"
    fair, unfair = (scm.check_predictor(model, each, draws=5000) for each in (residual, "GPA > 3.2"))
    assert fair.invariant and fair.demographic_parity and fair.flip_probability.upper < 0.001
    assert not (fair.vacuous or unfair.invariant or unfair.demographic_parity) and fair.equalised_odds is None
    spread = np.hypot(0.25, 0.3)
    assert covers(unfair.flip_probability, stats.norm.cdf(0.3 / spread) - stats.norm.cdf(-0.1 / spread))
    assert unfair.witness.predictions in ((0, 1), (1, 0)) and unfair.plot() and unfair.to_dict()


def test_a_sampled_check_agrees_with_the_exact_one():
    model = scm.example("anti-causal-selected")
    exact, sampled = (scm.check_predictor(model, "W & A", draws=draws) for draws in (None, 20_000))
    for name in ("flip_probability", "parity_gap", "odds_gap"):
        assert covers(getattr(sampled, name), getattr(exact, name), 0.15)
    fair = scm.check_predictor(model, "W", draws=20_000)
    assert fair.invariant and fair.equalised_odds and not fair.demographic_parity


def test_a_fitted_model_on_vector_inputs():
    model = scm.example("gaussian-anti-causal-selected")
    frame = model.sample(500).to_frame()
    for columns, invariant in ((["W[0]", "W[1]"], True), (["W[0]", "A[0]"], False)):
        fitted = LinearRegression().fit(frame[columns], frame["Y"])
        assert scm.check_predictor(model, fitted, draws=1000).invariant is invariant


def test_learning_a_coefficient_matches_least_squares():
    noise = {"Slope": "normal(0, 10)", "X": N, "E": N, "Coin": ["1/2", "1/2"]}
    model, rng = scm.SCM(noise, {"Y": "Slope * X + E"}), np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"X": x, "Y": 50 + 2 * x + 3 * rng.normal(size=300), "Coin": [0, 0, 1] * 100}
    posterior = scm.learn(model, data, noise=["E", "Coin"], parameters=["Slope"], draws=120)
    fit, slopes = stats.linregress(x, data["Y"]), posterior.parameters["Slope"]
    assert slopes.mean() == pytest.approx(fit.slope, abs=0.06) and slopes.std() == pytest.approx(
        fit.stderr, rel=0.3
    )
    assert posterior.parameters["E.loc"].mean() == pytest.approx(fit.intercept, abs=0.06)
    assert posterior.draws["Coin"][:, 1].mean() == pytest.approx(1 / 3, abs=0.015)
    assert posterior.model_at(0).expectation("Y(X=1) - Y(X=0)").value == pytest.approx(slopes[0])


def test_learning_behind_a_threshold_matches_the_posterior_on_a_grid():
    model = scm.SCM({"B": "normal(0, 2)", "X": N, "U": "uniform(0, 1)"}, {"Y": "U < sigmoid(B * X)"})
    data = model.replace(equations={"B": "3 / 2"}).sample(60).to_frame()[["X", "Y"]]
    margins = np.outer(GRID, data["X"] * (2 * data["Y"] - 1))
    weights = stats.norm.pdf(GRID, 0, 2) * stats.logistic.cdf(margins).prod(1)
    draws = scm.learn(model, data, noise=[], parameters=["B"], draws=100).parameters["B"]
    assert draws.mean() == pytest.approx(np.average(GRID, weights=weights), abs=0.2)


def test_float32_noise_keeps_its_precision_in_the_closed_form():
    wide = dist.MultivariateNormal(torch.zeros(2), torch.tensor([[1.0, 0.8], [0.8, 1.0]]))
    model = scm.SCM(
        {"U": wide, "T": ["1/2", "1/2"]}, {"X": lambda U: U[..., 0], "Y": lambda U, T: T + U[..., 1]}
    )
    result = scm.counterfactual(model, {"X": 5.0}, {"T": 1})
    assert (result.mean("Y"), result.std("Y")) == pytest.approx((5, 0.6), rel=1e-5)


@pytest.mark.parametrize("normal", [N, dist.Normal(0.0, 1.0)], ids=["float64", "float32"])
def test_paths_that_cancel_leave_a_unit_unchanged(normal):
    equations = {"X": "U + EX", "M": "0.3 * X + EM", "Y": "2 * M - 0.6 * X + U", "Moved": "Y + 0.001 * X"}
    model = scm.SCM(dict.fromkeys(["U", "EX", "EM"], normal), equations)
    for event in ("Y(X=0) == Y(X=1)", "Y(X=1) - Y == 0", "Y(X=1) >= Y", "Moved(X=1) > Moved(X=0)"):
        assert model.probability(event, draws=20_000).value == 1


def test_values_of_very_different_sizes_are_not_taken_for_ties():
    model = scm.SCM({"X": ["1/2", "1/2"], "U": "lognormal(0, 30)"}, {"Y": "U * (1 + X)"})
    assert model.probability("Y(X=1) > Y(X=0) and Y > 0", draws=2000).value == 1


@pytest.mark.parametrize("grade", [2.9, 3.1, 3.3])
def test_a_counterfactual_on_a_threshold_reaches_it(grade):
    law, given = scm.load(LAW_SCHOOL), f"Race == 'black' and GPA == {grade}"
    for sign, truth in ((">=", 1), (">", 0)):
        event = f"GPA(Race='white') {sign} {grade + 0.3:.1f}"
        assert law.probability(event, given=given, draws=1000).value == truth


def test_the_mean_of_a_rare_value_is_covered():
    model, truth = scm.SCM({"X": N}, {}), 1000 * stats.norm.sf(3)
    found = [scm.ask(model, "1000 * (X > 3)", draws=1000, seed=seed) for seed in range(200)]
    seen = [each.value for each in found if "too rare to be drawn" not in str(each)]
    assert len(seen) > 100 and np.mean([each.lower <= truth <= each.upper for each in seen]) >= 0.95
    unseen = model.expectation("(X > 9) - (X > 4)", draws=1000)
    assert unseen.value == 0 and unseen.lower < -stats.norm.sf(4)


def test_predictors_read_named_values():
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    law = scm.load(LAW_SCHOOL)
    rows = law.sample(200).to_frame()

    def check(predictor):
        return scm.check_predictor(law, predictor, draws=1000)

    assert check(lambda GPA, Race, Sex: GPA + 0.3 * (Race == "black") - 0.1 * (Sex != "male")).invariant
    assert check(lambda GPA, Race: GPA + 0.3 * (Race == "black")).mean_change.value == pytest.approx(0.1)
    assert check(LinearRegression().fit(rows[["GPA"]], 2 * rows.GPA)).mean_change.value == pytest.approx(0.8)
    coder = make_column_transformer((OneHotEncoder(drop="first"), ["Race", "Sex"]), remainder="passthrough")
    residual = rows.GPA + 0.3 * (rows.Race == "black") - 0.1 * (rows.Sex == "female")
    assert check(
        make_pipeline(coder, LinearRegression()).fit(rows[["GPA", "Race", "Sex"]], residual)
    ).invariant
    with pytest.raises(CfinvError, match="did you mean 'black'"):
        check(lambda GPA, Race: GPA + (Race == "Black"))
    with pytest.raises(CfinvError, match="fit it on a DataFrame"):
        check(LinearRegression().fit(rows[["GPA"]].to_numpy(), rows.FYA))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda m: m.expectation("K", given="GPA + FYA == 3", draws=200), "has probability 0"),
        (lambda m: m.expectation("2 * ate(K, GPA)"), "must stand alone"),
        (lambda m: m.probability("Race == True"), "in quotes, as in 'white'"),
        (lambda m: scm.counterfactual(m, {"GPA": (3, 2)}, {"K": 0}), r"\(low, high\)"),
        (lambda m: scm.counterfactual(m, {"GPA": "3"}, {"K": 0}), "one finite number"),
        (lambda m: scm.counterfactual(m, {"LSAT": 30.5}, {"K": 0}, draws=200), "LSAT=30.5"),
        (lambda m: scm.counterfactual(m, [{"GPA": 3, "id": 1}], {"K": 0}), "^unknown variable 'id'"),
    ],
)
def test_a_refusal_names_its_cause(question, message):
    with pytest.raises(CfinvError, match=message):
        question(scm.load(LAW_SCHOOL))


def test_verifying_is_inconclusive_where_z_reaches_every_input(cli, tmp_path):
    run = cli("verify", LAW_SCHOOL, "--check", "--report", tmp_path / "page.html")
    assert run.status == 3 and "reaches every input" in run.out and "vacuous" not in run.out
    assert cli("verify", LAW_SCHOOL, "--json").json["verdict"] == "inconclusive"


def test_a_network_is_drawn_without_the_noise_of_its_coupling():
    figure = scm.plot_graph(scm.load(LAW_SCHOOL.with_name("sprinkler.bif"), coupling="independent"))
    drawn = {text.get_text() for text in figure.axes[0].texts}
    assert "wet" in drawn and not any(name.startswith("U[") for name in drawn)
