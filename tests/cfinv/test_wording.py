"""Results speak in whole sentences, define their terms and say what to do next, from Python too."""

import itertools
import re
import warnings
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import estimators
import scm
from cfinv.report.images import description
from cfinv.report.plotting import plain, subplots
from cfinv.report.views import Highlighted, ReportTable, View, to_html
from cfinv.stats import Estimate
from cfinv_cli.report import page
from estimators.repair.tradeoff import OperatingPoint, Tradeoff
from estimators.sweeps.folder import RunFolder
from scm.io.drawing import plot_marked_graph
from scm.queries.posteriors import Posterior
from textexp.experiments.veitch2021.claims import PaperClaims

GOOD, BAD, MARK = "\u062c\u064a\u062f", "\u0633\u064a\u0621", "\u200e"
COINS = scm.SCM({"X": ["1/2", "1/2"], "N": ["3/4", "1/4"]}, {"Y": "X ^ N"})
TINY = "graded-anti-causal --methods none --seeds 1 --steps 2 --rows 200"


def words(result):
    return " ".join(str(result).split())


def posterior(r_hat):
    draws = {"X": np.full((3, 2), 0.5), "N": np.tile([0.75, 0.25], (3, 1))}
    return Posterior(200, r_hat, 400.0, 0, draws, COINS)


def tradeoff(chosen):
    points = (OperatingPoint(1, 0.8, 0.3, 0.01, 0, False), OperatingPoint(0.05, 0.7, 0.04, 0.01, 0.2, False))
    return Tradeoff("demographic parity", 100, 0.5, None, points, chosen, True, ())


def signature_test(shift):
    z, y = np.tile([0, 1], 40), np.repeat([0, 1], 40)
    return estimators.signature_test(np.arange(80) // 2 % 5 + shift * z, z, y, permutations=99)


@pytest.mark.parametrize(
    ("build", "headline"),
    [
        (lambda: posterior(1.0), "The model was learned from 200 rows. The sampler mixed."),
        (lambda: posterior(1.5), "The sampler did NOT mix, so do not rely on these figures."),
        (lambda: posterior(1.0).causation("X", "Y"), "Both (PNS): 0.75 [0.75, 0.75]."),
        (lambda: posterior(1.5).causation("X", "Y"), "so do not rely on these figures."),
        (
            lambda: scm.counterfactual(COINS, {"X": 1, "Y": 1}, do={"X": 0}),
            "Had X been set to 0, this unit's Y would have been 0.",
        ),
        (
            lambda: scm.counterfactual(COINS, pd.DataFrame({"Y": [0, 1]}), do={"X": 0}),
            "what would have happened to 2 units, had X been set to 0.",
        ),
        (lambda: scm.check_predictor(scm.example("anti-causal"), "W"), "is counterfactually invariant."),
        (lambda: scm.check_predictor(scm.example("anti-causal"), "A", draws=200), "of the units."),
        (lambda: tradeoff(1), "from 30.0% to 4.0%, and the accuracy from 80.0% to 70.0%."),
        (lambda: tradeoff(0), "left as they were. Its gap in demographic parity is 30.0%"),
        (lambda: signature_test(9), "The scores depend on Z among rows with the same label (p = 0.01)."),
        (lambda: signature_test(0), "There is no evidence that the scores depend on Z"),
        (lambda: estimators.tian_pearl(np.ones((3, 2, 2))), "There are bounds for 3 of 3 strata."),
    ],
)
def test_a_result_that_only_python_gives_reads_like_a_command_s(build, headline):
    view = build().view()
    assert headline in view.headline and view.definitions and view.next_steps


def test_a_negative_estimate_in_any_cell_is_explained():
    rng = np.random.default_rng(0)
    z, y = np.tile([0, 1], 40), np.repeat([0, 1], 40)
    test = estimators.signature_test(np.repeat(rng.random(40), 2) + 5 * z * y, z, y, permutations=0)
    assert test.mmd2 > 0 > min(cell.mmd2.value for cell in test.cells) and "can fall below 0" in words(test)


@pytest.fixture(scope="module")
def simulation():
    options = {"methods": ["none", "conditional", "group-dro"], "seeds": 2, "rows": 4000}
    strengths = {"conditional": [128, 256], "group-dro": [0.01]}
    network = estimators.Network(steps=100)
    return estimators.simulate("graded-anti-causal", strengths=strengths, network=network, **options)


def test_no_flips_beside_a_failed_signature_is_explained_by_the_probabilities(simulation):
    failing = replace(simulation, validation=simulation.validation.assign(signature_holds=False))
    runs = simulation.runs.query("method == 'conditional'")
    own = runs[runs["strength"] == simulation.chosen_strengths["conditional"]]
    headline = failing.view().headline
    assert "Editing Z flips its label on 0.0% of the rows, against" in headline
    assert "The probabilities behind its labels still depend on Z" in headline
    assert f"moves them by {100 * own['mean_probability_change'].mean():.1f} points" in headline
    assert not re.search(r"± 0\.0 |\[0\.0, 0\.0\]", words(failing).partition("exact Bayes")[0])


def test_a_sweep_s_figures_have_their_own_names_and_no_overprinted_numbers(simulation):
    figures = simulation.figures()
    assert len(set(map(description, figures))) == len(figures) and "squared" not in description(figures[1])
    figures[0].draw_without_rendering()
    _, every, by_strength = figures[0].axes
    low, high = by_strength.get_xlim()
    ticks = [tick for tick in by_strength.get_xticklabels() if low <= tick.get_position()[0] <= high]
    for texts in (every.texts, ticks):
        boxes = [text.get_window_extent() for text in texts]
        assert boxes and not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_an_accuracy_of_zero_gets_no_negative_ticks(simulation):
    hopeless = replace(simulation, runs=simulation.runs.assign(worst_group_accuracy=0.0), references={})
    for axes in hopeless.named_figures()["groups"].axes:
        assert min(tick for tick in axes.get_yticks() if tick >= axes.get_ylim()[0]) == 0


def test_an_unmet_hypothesis_is_spelled_out():
    check = scm.verify("z-causes-label").statements["3.2(3)"]
    assert check.reasons["repaired"].startswith("z-uninformative (P(")
    assert "It assumes that before selection, Y is independent of Z given M" in check.explanation()


def test_long_remainders_are_left_to_the_json():
    proofs = scm.prove()
    longest = max((proof.remainder or "" for proof in proofs.proofs), key=len)
    assert len(longest) > 1000 > max(len(each) for each in proofs.view().sections if isinstance(each, str))


def test_bounds_do_not_look_surer_than_their_sample():
    rows = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1]}
    trial, survey = (pd.DataFrame(rows | {"n": n}) for n in ([986, 14, 984, 16], [972, 28, 998, 2]))
    view = estimators.bounds(
        experimental=trial, observational=survey, cause="x", effect="y", count="n"
    ).view()
    assert "Necessity (PN): 1." in view.headline and "confidence limits are 0 to 1," in view.headline
    assert "a trial beside a survey" not in " ".join(view.next_steps)


def test_a_graph_marks_what_was_asked_and_keeps_long_names_to_their_column():
    for result, nodes in (
        (scm.causation(COINS, "X", "Y"), {"X\n(cause)", "Y\n(effect)"}),
        (scm.ask(COINS, "Y(X=0) == 1"), {"X\n(set)", "Y\n(asked about)"}),
    ):
        assert nodes < {
            text.get_text() for text in plot_marked_graph(COINS, result.marked_nodes).axes[0].texts
        }
    name = "names_that_the_review_mentions_in_its_first_paragraph"
    figure = scm.plot_graph(scm.SCM({name: ["1/2", "1/2"]}, {"Y": name}))
    figure.draw_without_rendering()
    long, short = figure.axes[0].texts[:2]
    assert long.get_text().replace("\n", "") == name
    assert long.get_window_extent().x1 < short.get_window_extent().x0


def test_a_flip_between_right_to_left_labels_points_the_way_it_went():
    flip, kept = f"{GOOD} \u2192 {BAD}", f"{MARK}{GOOD}{MARK} \u2192 {MARK}{BAD}{MARK}"
    edit = Highlighted([(f"{GOOD} {GOOD} ", False), (f"[{flip}]", True)])
    html = unescape(to_html(View("", [ReportTable("", ["a", "b"], [[flip, edit]])])))
    assert plain(flip) == kept and f">{kept}</td>" in html
    assert f'<bdi>{GOOD} {GOOD} <mark dir="ltr">[{kept}]</mark></bdi>' in html
    assert plain(f"{GOOD} {BAD}").count(MARK) == 2  # one name of two words


def test_a_phone_gets_tables_of_sentences_stacked_and_every_chart_narrow():
    html = page(scm.verify("anti-causal"))
    assert html.count('<table class="sentences">') == 1 and 'data-column="On this model"' in html
    assert "sentences" not in to_html(View("", [ReportTable("", "abc", [[1, 2, Estimate(1, 0, 2, 3)]])]))
    rows = pd.DataFrame({"x": [0, 1] * 4, "y": [0, 0, 1, 1] * 2, "g": list("aaaabbbb")})
    html = page(estimators.bounds(observational=rows, cause="x", effect="y", by="g"))
    assert html.count("<source media") == html.count("<img") == 2


def test_letters_that_no_font_has_give_one_warning(tmp_path):
    figure, axes = subplots()
    axes.set_title("\U000e0100\U0010fff0\U0010fff1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(tmp_path / "figure.png")
    assert {str(each.message).partition(",")[0] for each in caught} == {
        "no installed font has some letters of this figure"
    }


def test_ctrl_c_says_that_the_same_command_resumes(cli, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "add_run", interrupt)
        stopped = cli("simulate", *TINY.split(), "--out", tmp_path)
    assert stopped.status == 130 and "the same command resumes it" in stopped.err
    assert cli("simulate", *TINY.split(), "--out", tmp_path).status == 0


def test_an_experiment_that_gives_no_comparison_is_named():
    runs = [{"method": "none", "strength": 0, "worst_domain_accuracy": 0.5}]
    record = {
        "runs": runs,
        "chosen_strengths": {},
        "structure": "anti-causal",
        "differences": [],
        "title": "",
    }
    assert "No comparison comes from causal:" in words(PaperClaims({"causal": record}))
