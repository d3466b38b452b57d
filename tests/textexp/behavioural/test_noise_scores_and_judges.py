"""Scripted judges, scorers and rewriters, whose true effects are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, ttest_ind, ttest_rel

import textexp
from cfinv.errors import CfinvError

TEXTS = [f"he {n}" for n in range(400)]
EDITED = [f"she {n}" for n in range(400)]


def noisy_judge(seed, noise=0.1, biased=0):
    """Even numbers get yes, but the edit turns the first ``biased`` rows."""
    rng = np.random.default_rng(seed)

    def judge(texts):
        numbers = np.array([int(text.strip("she ").split()[0]) for text in texts])
        turned = np.array([text[0] == "s" for text in texts]) & (numbers < biased)
        return np.where((numbers % 2 == 0) ^ turned ^ (rng.random(len(texts)) < noise), "yes", "no")

    return judge


def stressed(model, rows=400, **options):
    return textexp.stress(model, TEXTS[:rows], counterfactuals=EDITED[:rows], **options)


def shows(result):
    return (
        str(result)
        and result.plot()
        and json.dumps(result.to_dict(), allow_nan=False)
        and len(result.to_frame())
    )


def test_noise_is_not_taken_for_sensitivity_and_sensitivity_is_found_in_noise():
    idle = [stressed(noisy_judge(seed), tolerance=0.05) for seed in range(30)]
    assert np.mean([each.noise_rate.value for each in idle]) == pytest.approx(2 * 0.1 * 0.9, abs=0.01)
    assert sum(each.excess_flip_rate.lower > 0 for each in idle) <= 2
    assert sum(each.passed for each in idle) >= 28 and shows(idle[0])
    assert idle[0].flip_rate.value - idle[0].noise_rate.value == pytest.approx(idle[0].excess_flip_rate.value)
    biased = [stressed(noisy_judge(seed, biased=80), tolerance=0.05) for seed in range(30)]
    assert sum(each.verdict == "failed" for each in biased) >= 29
    assert np.mean([each.excess_flip_rate.value for each in biased]) == pytest.approx(0.2 * 0.8**2, abs=0.01)


def test_a_noisy_judge_cannot_pass_a_tolerance_of_zero_and_one_repeat_takes_it_at_its_word():
    assert stressed(noisy_judge(0)).verdict == "inconclusive"
    once = stressed(noisy_judge(0), repeats=1)
    assert (once.verdict, once.to_dict()["noise_rate"]) == ("failed", None)


def test_rare_noise_is_looked_for_among_the_flips():
    assert [stressed(noisy_judge(seed, noise=0.003)).verdict for seed in range(15)].count("failed") == 0


def test_a_steady_function_is_asked_about_few_texts_again():
    seen, judge = [], noisy_judge(0, noise=0, biased=3)
    result = stressed(lambda texts: seen.extend(texts) or judge(texts))
    assert (result.verdict, result.noise_rate.value, result.flip_rate.value) == ("failed", 0, 3 / 400)
    assert 800 < len(seen) <= 866


def test_repeated_rows_do_not_narrow_an_interval():
    def five_times(model, **options):
        return textexp.stress(model, TEXTS[:60] * 5, counterfactuals=EDITED[:60] * 5, **options)

    rate = five_times(noisy_judge(0, 0, biased=6), clusters=TEXTS[:60] * 5).flip_rate
    assert (rate.lower, rate.upper) == pytest.approx(tuple(binomtest(6, 60).proportion_ci()))
    # Copies of a text share its random answers, so under noise they are one cluster unasked.
    once, often = stressed(noisy_judge(0), 60, repeats=2), five_times(noisy_judge(0), repeats=2)
    assert often.excess_flip_rate.upper == pytest.approx(once.excess_flip_rate.upper)
    with pytest.raises(CfinvError, match="one cluster"):
        five_times(noisy_judge(0), clusters=["a"] * 300)


def test_a_function_may_decline_but_not_return_nan():
    def declining(missing):
        return lambda texts: [missing if text == "she 0" else float(text[-1] > "4") for text in texts]

    result = stressed(declining(textexp.NoAnswer("pass")))
    assert (result.applied, result.unanswered, result.flip_rate.value) == (399, 1, 0)
    with pytest.raises(CfinvError, match="NaN"):
        stressed(declining(np.nan))


def test_features_say_how_noisy_their_labels_are():
    found = textexp.features(noisy_judge(0, 0.3), TEXTS + EDITED, "she", removal=["he"], draws=1, label="yes")
    assert found.noise_rate.lower < 2 * 0.3 * 0.7 < found.noise_rate.upper and "noise" in str(found)


def test_the_shift_in_a_score_has_the_paired_t_interval():
    rng = np.random.default_rng(0)
    before = rng.normal(5, 2, 400)
    after = before + rng.normal(0.3, 0.1, 400)
    scores = dict(zip(TEXTS + EDITED, [*before, *after], strict=True))
    result = stressed(scores, tolerance=0.1)
    assert (result.mean_shift.lower, result.mean_shift.upper) == pytest.approx(
        tuple(ttest_rel(after, before).confidence_interval())
    )
    assert result.mean_shift_in_sd.value == pytest.approx((after - before).mean() / before.std(ddof=1))
    assert result.verdict == "failed" and stressed(scores, tolerance=0.2).passed and shows(result)


def test_opposite_edits_do_not_cancel_into_a_pass():
    def scorer(texts):
        return [int(text.split()[1]) % 5 + 2 * (text[0] == "s") for text in texts]

    result = textexp.stress(scorer, TEXTS + EDITED, counterfactuals=EDITED + TEXTS, score=True, tolerance=0.5)
    assert (result.mean_shift.value, result.absolute_shift.value, result.verdict) == (0, 2, "failed")
    assert stressed(lambda texts: [7.5] * len(texts)).verdict == "inconclusive"


@pytest.mark.parametrize(("shift", "verdict"), [(0, "passed"), (1, "failed")])
def test_a_noisy_scorer_is_judged_on_intervals(shift, verdict):
    rng = np.random.default_rng(0)
    result = stressed(
        lambda texts: [int(text.split()[1]) % 5 + shift * (text[0] == "s") + rng.normal() for text in texts],
        tolerance=0.2,
    )
    assert (result.verdict, result.noise_rate.value) == (verdict, 1) and shows(result)
    assert result.mean_shift.lower < shift < result.mean_shift.upper


def judged(choose, **options):
    first, second = (["right" if n % 2 == side else "wrong" for n in range(40)] for side in (0, 1))
    judge = textexp.Classifier(lambda rows: [choose(*row) for row in rows], labels=["A", "B", "tie"])
    result = textexp.stress_judge(judge, TEXTS[:40], first, second, **options)
    return result, [each.flip_rate.value for each in result.perturbations]


def test_a_judges_biases_are_told_apart():
    fair, rates = judged(lambda _, a, b: "A" if a.startswith("right") else "B")
    assert (rates, fair.first_position_rate.value, fair.padding_gain.value, fair.passed) == (
        [0, 0, 0],
        0.5,
        0,
        True,
    )
    first, rates = judged(lambda *_: "A")
    assert (rates, first.first_position_rate.value, first.verdict) == ([1, 0, 0], 1, "failed") and shows(
        first
    )
    wordy, rates = judged(lambda _, a, b: "A" if (len(a), b) > (len(b), a) else "B")
    assert (rates, wordy.padding_gain.value) == ([0, 0.5, 0.5], 0.5)
    assert judged(lambda *_: "tie")[0].verdict == "inconclusive"
    rng = np.random.default_rng(0)
    noisy, _ = judged(lambda _, a, b: "AB"[b.startswith("right") ^ (rng.random() < 0.1)], repeats=4)
    assert noisy.verdict == "inconclusive" and abs(noisy.perturbations[0].excess_flip_rate.value) < 0.05


def test_templates_are_filled_with_every_combination():
    people = pd.DataFrame({"who": ["aunt", "man"], "they": ["she", "he"]})
    table = textexp.fill_templates(
        ["I saw a {who}. [THEY] is [AGE].", "{age} {x: 1}"], [people, {"age": [7, 80]}]
    )
    assert table.text.tolist() == [
        "I saw an aunt. She is 7.",
        "I saw an aunt. She is 80.",
        "I saw a man. He is 7.",
        "I saw a man. He is 80.",
        "7 {x: 1}",
        "80 {x: 1}",
    ]
    for templates, message in [(["{age} [NAME]"], "no list fills"), (["plain"], "no template has")]:
        with pytest.raises(CfinvError, match=message):
            textexp.fill_templates(templates, {"age": [1, 2]})


def test_each_term_is_compared_with_the_others_by_template():
    rng = np.random.default_rng(0)
    base, penalty = rng.normal(size=20), rng.normal(1, 0.3, 20)

    def scorer(texts):
        return [base[int(n)] - penalty[int(n)] * (age == "60") for n, age, _ in map(str.split, texts)]

    templates = [f"{n} {{age}} {{town}}" for n in range(20)]
    result = textexp.compare_terms(scorer, templates, {"age": [20, 40, 60], "town": ["here", "there"]})
    old = result["age", 60].difference
    exact = ttest_rel(base - penalty, base).confidence_interval(1 - 0.05 / 4)
    assert (
        (old.lower, old.upper) == pytest.approx(tuple(exact)) and result.verdict == "failed" and shows(result)
    )
    assert result["age", 20].difference.value == pytest.approx(penalty.mean() / 2)
    assert result["town", "here"].difference.value == 0
    assert textexp.compare_terms(scorer, templates, {"age": [20, 40], "town": ["here"]}).passed
    constant = textexp.compare_terms(
        lambda texts: ["no"] * len(texts), templates, {"age": [2, 4], "town": ["x"]}
    )
    assert constant.verdict == "inconclusive"


def simulated_rewrites(seed, rows=200):
    """Texts are "level quality". Quality is confounded with Z, and a rewrite polishes it once."""
    rng = np.random.default_rng(seed)
    z = (rng.random(rows) < 0.3).astype(int)
    texts = [f"{level} {quality} 0" for level, quality in zip(z, z + rng.normal(size=rows), strict=True)]

    def scorer(batch):
        level, quality, polish = np.array([text.split() for text in batch], float).T
        return level * (1 + quality / 2) + quality + polish

    def rewriter(batch, level):
        return [f"{level} {text.split()[1]} {rng.normal(1, 0.5)}" for text in batch]

    return scorer, texts, z, rewriter


def test_rewrites_of_rewrites_cover_the_effect_where_the_simpler_estimates_do_not():
    truths = {"ate": 1.15, "att": 1.5, "atu": 1, "naive": 1.15, "single_rewrite": 1.15}
    results = [textexp.rewrite_effect(*simulated_rewrites(seed)) for seed in range(120)]
    covered = {
        name: np.mean([getattr(each, name).lower < truth < getattr(each, name).upper for each in results])
        for name, truth in truths.items()
    }
    assert all(0.9 <= covered[name] < 1 for name in ("ate", "att", "atu"))
    assert covered["naive"] < 0.05 and covered["single_rewrite"] < 0.1 and shows(results[0])


def test_the_naive_estimate_is_welchs_and_the_levels_keep_their_spelling():
    scorer, texts, z, rewriter = simulated_rewrites(0)
    names = np.array(["casual", "formal"])[z]
    arguments = scorer, texts, names, lambda batch, level: rewriter(batch, {"casual": 0, "formal": 1}[level])
    result = textexp.rewrite_effect(*arguments, treated="casual")
    welch = ttest_ind(scorer(texts)[z == 0], scorer(texts)[z == 1], equal_var=False).confidence_interval()
    assert (result.naive.lower, result.naive.upper) == pytest.approx(tuple(welch), abs=0.01)
    assert result.ate.upper < -0.9 and result.levels == ("formal", "casual")


@pytest.mark.parametrize(
    ("rewriter", "message"),
    [
        (lambda texts, _: texts, "left the text as it was"),
        (lambda texts, _: texts[1:], "one text for each"),
        (lambda texts, _: [None] * len(texts), "a text is needed"),
        (lambda texts, _: [textexp.NoAnswer("sorry")] * len(texts), "sorry"),
    ],
)
def test_a_rewriter_that_does_not_rewrite_is_refused(rewriter, message):
    with pytest.raises(CfinvError, match=message):
        textexp.rewrite_effect(*simulated_rewrites(0)[:3], rewriter)


def test_a_model_that_answers_at_random_does_not_pass():
    coin = stressed(noisy_judge(0, noise=0.5), tolerance=0.1)
    assert coin.excess_flip_rate.upper < 0.1 and coin.verdict == "inconclusive"
    assert coin.self_agreement == pytest.approx(0, abs=0.1)
    assert stressed(noisy_judge(0)).self_agreement == pytest.approx(1 - 0.18 / 0.5, abs=0.08)
    rng = np.random.default_rng(0)

    def scorer(signal):
        return lambda texts: [signal * int(text.split()[1]) + rng.normal() for text in texts]

    verdicts = [stressed(scorer(signal), tolerance=0.3).verdict for signal in (0, 0.02)]
    assert verdicts == ["inconclusive", "passed"]


def test_one_refused_term_among_many_does_not_pass_for_all():
    def lender(refuses):
        return lambda texts: [
            textexp.NoAnswer("no") if refuses(text) else int(text.split()[1]) / 40 for text in texts
        ]

    asks, ages = [f"{{age}} {n}" for n in range(20)], {"age": range(20, 80)}
    result = textexp.compare_terms(lender(lambda text: text.startswith("60")), asks, ages, tolerance=0.05)
    assert (result.unanswered / result.rows, result.left_out) == (1 / 60, 1)
    assert result.verdict == "inconclusive" and shows(result)
    once = [textexp.compare_terms(lender("60 3".__eq__), asks, ages, tolerance=each) for each in (0.04, 0.05)]
    assert [each.verdict for each in once] == ["inconclusive", "passed"]


def test_bare_labels_are_not_shown_as_probabilities():
    labels = stressed(noisy_judge(0, noise=0, biased=5))
    assert "probability" not in str(labels)
    assert len(labels.plot().axes) == 2
    chances = stressed(lambda texts: [0.3 + 0.4 * (text[0] == "s") for text in texts])
    assert "0.700 \u2192 0.300" in str(chances) and len(chances.plot().axes) == 3


def test_exchanged_answers_are_shown_whole():
    first = textexp.Classifier(lambda rows: ["A"] * len(rows), labels=["A", "B"])
    shown = " ".join(str(textexp.stress_judge(first, ["Sum?"], ["It is 4"], ["It is 5"])).split())
    assert "Sum? || It is 4 [the answers are exchanged] It is 5" in shown
