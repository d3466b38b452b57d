import numpy as np
import pytest
from scipy import stats

from cfinv.errors import CfinvError
from estimators.mitigation.excess import excess_shares
from estimators.mitigation.giveaways import giveaways


def associated(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return y, np.where(rng.random(n) < 0.9, y, 1 - y), rng


def test_only_a_feature_that_breaks_the_given_signature_is_flagged():
    y, z, rng = associated(4000)
    rates = np.stack([0.02 + 0.3 * z, 0.02 + 0.3 * y, 0.3 + 0.1 * z, 0.02 + 0.3 * (y ^ z)], axis=1)
    features = np.hstack([rng.random(rates.shape) < rates, np.ones((len(y), 5))])
    assert np.flatnonzero(giveaways(features, z, y)).tolist() == [0, 3]
    assert np.flatnonzero(giveaways(features, z)).tolist() == [0, 1]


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


def test_the_excess_is_one_minus_the_ratio_of_the_rates_within_a_label():
    rng, sizes = np.random.default_rng(0), np.array([[1800, 200], [200, 1800]])
    rates = np.full((2, 2, 200), 0.1)
    rates[:, 1, 0], rates[:, 0, 1] = 0.4, 0  # four times as common; absent at the other level
    rates[1, :, 2] = 0.5  # a cue for Y, which goes with Z only because Y does
    counts, vectors = rng.binomial(sizes[..., None], rates), rng.normal(size=(200, 8))
    shares = excess_shares(counts, sizes, vectors)
    assert shares[1, :2] == pytest.approx([0.75, 1], abs=0.01)
    assert np.count_nonzero(shares) == 2
    assert excess_shares(counts.sum(0)[None], sizes.sum(0)[None], vectors)[1, 2] > 0.5


def test_a_feature_seen_once_is_found_if_similar_ones_are_in_excess():
    rng, sizes = np.random.default_rng(0), np.array([[1000, 1000]])
    counts, vectors = rng.binomial(1000, 0.01, (1, 2, 1000)), rng.normal(size=(1000, 8))
    counts[0, 0, :200], vectors[:200, 0] = 0, 8
    counts[0, :, 0] = counts[0, :, -1] = 0, 1
    shares = excess_shares(counts, sizes, vectors)
    assert shares[1, 0] > 0.7 and shares[1, -1] == 0
