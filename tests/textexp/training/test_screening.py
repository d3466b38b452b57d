import numpy as np
import pytest
from scipy import stats

from cfinv.errors import CfinvError
from estimators.mitigation.screening import ScreenedConditional, ScreenedMarginal, giveaways
from textexp.training.screens import shortcut_words, without_words
from textexp.words import terms


def associated(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return y, np.where(rng.random(n) < 0.9, y, 1 - y), rng


def test_only_a_feature_that_breaks_the_given_signature_is_flagged():
    y, z, rng = associated(4000)
    rates = np.stack([0.02 + 0.3 * z, 0.02 + 0.3 * y, 0.3 + 0.1 * z, 0.02 + 0.3 * (y ^ z)], axis=1)
    features = np.hstack([rng.random(rates.shape) < rates, np.ones((len(y), 5))])
    assert np.flatnonzero(ScreenedConditional().screen(features, y, z)).tolist() == [0, 3]
    assert np.flatnonzero(ScreenedMarginal().screen(features, y, z)).tolist() == [0, 1]


def test_the_boundary_is_that_of_scipys_exact_intervals():
    z = np.repeat([0, 1], 200)
    counts = np.arange(201)
    features = np.vstack([np.arange(200)[:, None] < np.full(201, 10), np.arange(200)[:, None] < counts])
    features = np.hstack([features, ~features])  # so that all rows are equally long
    confidence = 1 - 0.05 / (2 * features.shape[1])
    ends = [stats.binomtest(int(count), 200).proportion_ci(confidence) for count in counts]
    expected = [end.low > 2 * ends[10].high for end in ends]
    assert giveaways(features, z)[:201].tolist() == expected
    assert 0 < sum(expected) < 201


def test_no_false_alarm_among_many_columns_even_at_ratio_one():
    alarms = 0
    for seed in range(20):
        y, z, rng = associated(300, seed)
        alarms += giveaways(rng.random((300, 100)) < 0.1 + 0.3 * y[:, None], z, y, ratio=1).any()
    assert alarms <= 1


def test_longer_texts_do_not_make_every_word_a_giveaway():
    _, z, rng = associated(4000)
    features = rng.random((4000, 50)) < np.where(z, 0.5, 0.1)[:, None]
    features[:, 0] &= z == 1
    assert np.flatnonzero(giveaways(features, z)).tolist() == [0]


def test_a_negative_z_is_a_level_unless_it_is_said_to_be_unknown():
    z = np.repeat([-1, 0, 1, 2], 200)
    features = np.stack([z < 0, z == 2, np.ones(800)], axis=1)
    assert giveaways(features, z, partial_z=True).tolist() == [False, True, False]
    assert giveaways(features, z).tolist() == [True, True, False]
    with pytest.raises(CfinvError, match="800 rows"):
        giveaways(features, z[1:])


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2")


MARKINGS = {
    "a prefix on one side": lambda text, z: text.replace(" is", " qqis") if z else text,
    "a closing phrase": lambda text, z: text + " Sent from Ünïcode" * z,
    "punctuation": lambda text, z: text + "!!" * z,
    "names": lambda text, z: ("Émile: ", "Hana: ")[z] + text,
}


@pytest.mark.parametrize("marking", MARKINGS)
def test_markers_of_any_make_vanish_from_a_reloaded_tokenizer(marking, tokenizer, tmp_path):
    from transformers import AutoTokenizer

    y, z, _ = associated(1000)
    plain = [f"this fit is {('poor', 'good')[label]} on day {row % 7}" for row, label in enumerate(y)]
    words = shortcut_words(ScreenedConditional(), list(map(MARKINGS[marking], plain, z)), y=y, z=z)
    without_words(tokenizer, words).save_pretrained(tmp_path)
    screened = AutoTokenizer.from_pretrained(tmp_path)
    pair = [MARKINGS[marking](plain[0], level) for level in (0, 1)]
    assert tokenizer.tokenize(pair[0]) != tokenizer.tokenize(pair[1])
    assert screened.tokenize(pair[0]) == screened.tokenize(pair[1])
    assert {"this", "fit", ("poor", "good")[y[0]]} <= set(screened.tokenize(pair[0]))


def test_only_whole_words_go_and_their_neighbours_stay_apart(tokenizer):
    screened = without_words(tokenizer, ["no", "!", "don't", "can", "的"])
    kept = screened.tokenize("No nod!Then!! I can't, can DON\u2019T a的b")
    assert kept == tokenizer.tokenize("nod Then!! I can't, a b")
    assert screened("a no b", "no c") == tokenizer("a b", "c")


def test_the_tokenizer_deletes_just_the_words_that_were_counted(tokenizer):
    vocabulary = [
        "no",
        "No",
        "not",
        "don't",
        "don",
        "t",
        "O'Brien",
        "o",
        "é",
        "İyi",
        "!",
        "!!",
        "?!",
        "的",
        "好",
        "_",
        "7",
    ]
    rng = np.random.default_rng(0)
    for _ in range(40):
        parts = rng.choice(vocabulary, 30).astype(object) + rng.choice([" ", " ", ", ", "-", "", "\n"], 30)
        found = terms(text := "".join(parts))
        gone = {found[index] for index in rng.integers(len(found), size=4)}
        normaliser = without_words(tokenizer, sorted(gone)).backend_tokenizer.normalizer
        for step in list(normaliser)[:2]:  # ours, without the tokenizer's own
            text = step.normalize_str(text)
        assert terms(text) == [word for word in found if word not in gone]
