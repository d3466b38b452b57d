import numpy as np
import pytest
from scipy import stats as scipy_stats

from cfinv import stats


def ends(estimate):
    return pytest.approx((estimate.lower, estimate.upper), abs=1e-9)


@pytest.mark.parametrize("hits", [0, 1, 7, 29, 30])
@pytest.mark.parametrize("copies", [1, 20])
def test_copies_of_independent_rows_get_the_exact_binomial_interval(hits, copies):
    happened, clusters = np.repeat(np.arange(30) < hits, copies), np.repeat(np.arange(30), copies)
    exact = tuple(scipy_stats.binomtest(hits, 30).proportion_ci())
    assert exact == ends(stats.share(happened, clusters))
    assert exact == ends(stats.flip_rate(np.zeros(len(happened)), happened, "rows", clusters=clusters))


@pytest.mark.parametrize("copies", [1, 20])
def test_copies_of_independent_values_get_students_interval(copies):
    values = np.random.default_rng(0).normal(size=12)
    found = stats.mean(np.repeat(values, copies), clusters=np.repeat(list("abcdefghijkl"), copies))
    assert tuple(scipy_stats.ttest_1samp(values, 0).confidence_interval()) == ends(found)


def test_repeating_rows_of_unequal_clusters_changes_nothing():
    rng = np.random.default_rng(1)
    clusters, happened = rng.geometric(0.2, 200), rng.random(200) < 0.3
    for estimator in (stats.share, stats.mean):
        twice = estimator(np.tile(happened, 2), clusters=np.tile(clusters, 2))
        assert (twice.lower, twice.upper) == ends(estimator(happened, clusters=clusters))


def test_one_cluster_says_next_to_nothing():
    assert stats.share(np.zeros(500, bool), np.zeros(500)).upper == pytest.approx(0.975)
    assert np.isnan(stats.mean(np.arange(500), clusters=np.zeros(500)).upper)


def test_clustered_intervals_cover_where_plain_ones_do_not():
    rng, covered = np.random.default_rng(2), []
    for _ in range(400):
        clusters = np.repeat(np.arange(30), rng.geometric(0.05, 30))
        happened = rng.random(len(clusters)) < rng.beta(0.3, 1.2, 30)[clusters]
        values = 0.2 + rng.normal(size=30)[clusters] + rng.normal(size=len(clusters))
        found = [
            stats.share(happened, clusters),
            stats.mean(values, clusters=clusters),
            stats.share(happened),
        ]
        covered.append([each.lower <= 0.2 <= each.upper for each in found])
    of_share, of_mean, plain = np.mean(covered, 0)
    assert 0.94 <= of_share < 1
    assert 0.92 <= of_mean <= 0.98
    assert plain < 0.6
