import numpy as np
import pytest

import scm
from benchmarks.verdict_oracle import VERDICT_FEATURES, read_verdict
from cfinv.errors import CfinvError
from textexp.corpora.generated import verdicts
from textexp.edits.features import Feature, Overlap, overlap_share
from textexp.necessity.analysis import features
from textexp.necessity.effects import Context, FeatureEffect


@pytest.fixture(scope="module")
def texts():
    return verdicts().sample(3000)["text"].tolist()


def leaning(texts):
    return read_verdict(texts) | np.array(["honestly" in text.lower() for text in texts])


def covers(estimate, truth):
    return estimate.lower <= truth <= estimate.upper and estimate.upper - estimate.lower < 0.1


def test_intervals_cover_the_exact_values_of_a_text_scm_in_repeated_samples():
    world = verdicts()
    exact = [scm.causation(world.model, variable, "label") for variable in VERDICT_FEATURES.values()]
    truths = [float(value) for each in exact for value in (each.pn, each.ps)]
    values, covered = [], []
    for seed in range(30):
        sample, removal = world.sample(800, seed)["text"], ["rather", "quite"] if seed % 2 else "delete"
        result = features(
            read_verdict, sample, list(VERDICT_FEATURES), removal=removal, draws=1, label=1, seed=seed
        )
        found = [estimate for each in result.features for estimate in (each.pn, each.ps)]
        values.append([estimate.value for estimate in found])
        covered.append([e.lower <= truth <= e.upper for e, truth in zip(found, truths, strict=True)])
    assert np.mean(values, axis=0) == pytest.approx(truths, abs=0.015)
    assert np.mean(covered, axis=0).min() >= 0.9 and np.mean(covered) >= 0.95


def test_each_kind_of_feature_lands_in_its_quadrant(texts):
    result = features(read_verdict, texts, list(VERDICT_FEATURES), removal="delete", contexts=400, draws=1)
    assert [each.category for each in result.features] == ["robust", "redundant", "necessary", "irrelevant"]
    assert all(each.label == "1" for each in result.features)
    exact = scm.causation(verdicts().model, "negation", "label").ps
    assert result["not"].spuriousness.lower < 1 - exact < result["not"].spuriousness.upper < 1
    assert result["honestly"].label_share_with.lower > result["honestly"].label_share_without.upper
    assert result.own_labels and "read_verdict's own" in str(result)


@pytest.mark.parametrize("mean", [0.02, 0.3])
def test_the_interval_covers_a_mean_of_shares(mean):
    random = np.random.default_rng(0)
    shares = random.binomial(5, random.beta(mean, 1 - mean, size=(300, 40))) / 5
    found = [FeatureEffect.over([Context("pn", 0, value, 5, "", "") for value in row]).pn for row in shares]
    assert np.mean([each.lower <= mean <= each.upper for each in found]) >= 0.95
    assert np.mean([each.lower <= mean + 0.3 <= each.upper for each in found]) < 0.1


def test_a_reference_shows_where_the_model_leans(texts):
    result = features(leaning, texts, reference=read_verdict, removal="delete", draws=1)
    assert {"perfect", "honestly", "not"} <= {each.feature for each in result.features}
    assert [each.feature for each in result.features if each.leans] == ["honestly"]
    assert result["honestly"].category == "irrelevant" and result["honestly"].model.ps.value == 1
    assert "take it as Z" in result["honestly"].advice and result.labeller == "read_verdict"
    assert result.to_frame().set_index("feature").loc["honestly", "model.ps"] == 1
    assert {"read_verdict", "leaning (under test)"} == set(result.contexts()["labeller"])
    dots = {(line.get_marker(), *line.get_xydata()[0]) for line in result.plot().axes[0].lines}
    assert {("o", 0, 0), ("D", 1, result["honestly"].model.pn.value)} <= dots


def test_given_pairs_supply_the_labels_and_the_edits():
    units = verdicts().sample(4000, flip="negation")
    options = {"y": units["label"], "counterfactuals": units["counterfactual"]}
    options["counterfactual_y"] = read_verdict(units["counterfactual"])
    result = features(leaning, units["text"], **options, contexts=400)
    truth, [found] = scm.causation(verdicts().model, "negation", "label"), result.features
    assert (found.feature, result.labeller) == ("not", "given pairs")
    assert covers(found.pn, truth.pn) and covers(found.ps, truth.ps)


def test_a_feature_that_goes_with_one_label_and_causes_the_other_is_not_called_irrelevant():
    texts = [f"great yet {n}" for n in range(80)] + [f"so yet {n}" for n in range(20)]
    texts += (
        [f"great {n}" for n in range(10)]
        + [f"so {n}" for n in range(40)]
        + [f"awful {n}" for n in range(200)]
    )
    found = features(
        lambda batch: ["great" in t or ("so" in t and "yet" not in t) for t in batch],
        texts,
        "yet",
        removal="delete",
    )["yet"]
    assert (found.label, found.pn.value, found.category) == ("0", 1, "necessary")


def test_a_users_feature_is_averaged_over_its_own_edits():
    shouting = Feature("capitals", str.isupper, lambda text: [text.lower(), f"{text.lower()}?"], str.upper)
    result = features(lambda batch: [t.isupper() or "?" in t for t in batch], ["A", "B", "c"], shouting)
    table = result.contexts().sort_values("row")
    assert table[["quantity", "value", "counterfactual"]].to_numpy().tolist() == [
        ["pn", 0.5, "a"],
        ["pn", 0.5, "b"],
        ["ps", 1, "C"],
    ]


def edits_of(texts, feature, **options):
    """With a model that gives the label 1 exactly to the first text, everything else gets an insertion."""
    result = features(lambda batch: [text == texts[0] for text in batch], texts, feature, label=1, **options)
    table = result.contexts()
    return dict(zip(table["text"], table["counterfactual"], strict=True))


def test_removal_takes_every_occurrence_and_leaves_tidy_text():
    text = "Not bad, not a knot, or not."
    assert edits_of([text], "not", removal="delete")[text] == "bad, a knot, or."
    assert edits_of([text], "not", removal=["NOT", "so"])[text] == "So bad, so a knot, or so."


def test_insertion_goes_where_the_corpus_has_the_feature():
    having = [f"thing {n} is not fine today!!" for n in range(200)]
    assert (
        edits_of([*having, "Sadly the soup is cold."], "not", removal="delete")["Sadly the soup is cold."]
        == "Sadly the soup is not cold."
    )
    assert edits_of([*having, "Sadly, it is."], "!!", removal="delete")["Sadly, it is."] == "Sadly, it is!!"


def test_overlap_is_moved_just_across_its_border():
    high, low = ("a b c d e f", "A b c d e"), ("a b c d e f", "a w x y z")
    removed, raised = (
        tuple(text.split(" || ")) for text in edits_of([high, low], Overlap(), removal=["q"]).values()
    )
    assert (overlap_share(removed), overlap_share(raised), removed[0]) == (0.6, 0.8, high[0])


def test_a_feature_in_every_text_has_no_ps_and_no_category():
    [found] = features(read_verdict, ["not bad", "not good"], "not", removal="delete").to_dict()["features"]
    assert found["ps"] is found["category"] is None and found["pn"] is not None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "Spielberg"}, "'Spielberg' occurs in none of the 3"),
        ({"features": " "}, "empty"),
        ({"features": Overlap()}, "pairs"),
        ({"features": "not", "removal": ["Not"]}, "no edit removed"),
        ({"features": "not", "removal": "mask"}, "unknown removal"),
        ({"features": "not", "infiller": "some/model"}, "no effect"),
        ({"features": "not", "y": [0, 1, 1]}, "only to rank"),
        ({"features": "not", "part": "first"}, "only to pairs"),
        ({"features": "not", "contexts": 0}, "at least 1"),
        ({"features": "not", "counterfactuals": ["a", "b", "c"]}, "all three"),
        ({"features": Feature("x", lambda t: "not" in t, str, str), "removal": None}, "no edit removed"),
        ({"features": "not", "reference": lambda batch: [1] * len(batch)}, "every text the label 1"),
        ({}, "name features"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(CfinvError, match=message):
        features(read_verdict, ["not bad", "bad", "perfect"], **{"removal": "delete", **options})


def test_the_models_own_labels_show_reliance_and_give_no_advice(texts):
    result = features(leaning, texts, ["honestly", "blue"], removal="delete", draws=1)
    assert [(each.relies, each.advice) for each in result.features] == [(True, None), (False, None)]
    assert not any(word in str(result) for word in ("Keep it", "irrelevant", "remove any"))


def test_an_unsettled_category_gets_no_advice(texts):
    few, many = (
        features(leaning, texts, "blue", reference=read_verdict, removal="delete", contexts=count)["blue"]
        for count in (5, 100)
    )
    assert (few.settled, few.advice, many.settled) == (False, None, True) and "Invariance" in many.advice


def test_a_model_leans_on_a_cue_that_sways_it_more_than_the_label():
    texts = [f"cue sure {n}" for n in range(100)] + [
        f"{'open' if n % 10 < 3 else 'shut'} {n}" for n in range(100)
    ]
    options = {"label": 1, "removal": "delete"}

    def truth(batch):
        return ["sure" in text or ("cue" in text and "open" in text) for text in batch]

    def model(batch):
        return ["sure" in text or "cue" in text for text in batch]

    found = features(model, texts, "cue", reference=truth, **options)["cue"]
    assert (found.pn.value, found.ps.value, found.model.ps.value, found.leans) == (0, 0.3, 1, True)
    assert "real cues" in features(model, texts, "cue", reference=truth, **options).view().headline
    never_with_the_label = [text.replace("sure", "shut") for text in texts] + ["sure"] * 20
    found = features(model, never_with_the_label, "cue", reference=truth, **options)["cue"]
    assert (found.pn.n, found.leans) == (0, None)


def test_a_label_need_not_be_among_the_first_answers():
    texts = [f"it is not good {n}" for n in range(40)] + [f"it is bad {n}" for n in range(40)]
    texts += ["it is not bad at all, on the whole"]

    def model(batch):
        return ["positive" if ("not" in text) == ("bad" in text) else "negative" for text in batch]

    assert features(model, texts[:80], "not", label="Positive", removal="delete")["not"].ps.value == 1
    with pytest.raises(CfinvError, match="never answered 'postive'"):
        features(model, texts, "not", label="postive", removal="delete")


def test_discovery_finds_words_as_they_are_written():
    texts = [f"Das macht {word} {n}" for n in range(9) for word in ("Spa\u00df", "M\u00fche")]
    result = features(lambda batch: ["Spa\u00df" in t for t in batch], texts, removal="delete", candidates=2)
    assert result["spa\u00df"].pn.value == 1


def test_an_insertion_splits_no_price_and_no_contraction():
    having = [f"{n} not {n}" for n in range(30)]
    for seed in range(8):
        edited = edits_of([*having, "it's $19.99"], "not", removal="delete", seed=seed)["it's $19.99"]
        assert sorted(edited.split()) == ["$19.99", "it's", "not"]


@pytest.mark.parametrize("error", [0.05, 0.2])
def test_a_noisy_judge_is_not_said_to_rely_on_a_word_that_does_nothing(error):
    random = np.random.default_rng(0)
    texts = [f"{'Lee ' * (n % 2)}film {n} is {'great' * (n % 8 < 2)} indeed" for n in range(1600)]

    def judge(texts):
        return [("great" in text) != (random.random() < error) for text in texts]

    found = features(judge, texts, ["Lee", "great"], removal="delete", draws=1, contexts=200)
    assert found["great"].relies
    assert found["Lee"].pn.lower == found["Lee"].ps.lower == 0 and not found["Lee"].relies
    assert max(found["Lee"].pn.value, found["Lee"].ps.value) > error


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_reference_neither_clears_a_model_nor_makes_an_idle_word_necessary(seed):
    random = np.random.default_rng(seed)
    texts = [f"{'Lee ' * (n % 2)}film {n} is {'great' * (n % 8 < 4)} indeed" for n in range(400)]

    def reference(texts):
        return [("great" in text) != (random.random() < 0.15) for text in texts]

    def model(texts):
        return ["great" in text or "Lee" in text for text in texts]

    found = features(model, texts, "Lee", reference=reference, removal="delete", draws=1, label=1)
    assert found["Lee"].leans is not False and "necessary" not in found.view().headline
