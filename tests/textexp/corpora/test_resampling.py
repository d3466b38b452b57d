import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cfinv.errors import CfinvError
from textexp.corpora.splits import select, split, threshold


def test_a_text_has_one_part_whatever_surrounds_it():
    texts = [f"text number {number}" for number in range(20_000)]
    parts = split(texts)
    shares = [(parts == part).mean() for part in ("train", "validation", "test")]
    assert shares == pytest.approx([0.72, 0.08, 0.2], abs=0.01)
    assert (split(f" {text.upper()}\n" for text in texts[:500][::-1]) == parts[:500][::-1]).all()
    assert (split(texts[:500], seed=1) != parts[:500]).any()


def test_selection_keeps_as_many_rows_as_the_scarcest_cell_allows():
    y, z = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [500, 900, 70, 800], axis=0).T
    rows = select(0.3, np.random.default_rng(0), y=y, z=z)
    assert np.bincount(2 * y[rows] + z[rows]).tolist() == [30, 70, 70, 30]
    assert len(set(rows)) == len(rows)
    with pytest.raises(CfinvError, match="Y = 1 and Z = 0"):
        select(0.3, np.random.default_rng(0), y=y[:1400], z=z[:1400])


def test_thresholds_reach_the_target_where_the_printed_recipe_stalls():
    votes = np.concatenate([[0, 0, 0, 0, 1, 1, 1, 2, 2, 3], [0, 0, 0, 1, 1, 1, 1, 1, 5, 9]])
    rows, y = threshold(votes, 0.3, np.random.default_rng(0), z=np.repeat([1, 0], 10))
    assert rows.tolist() == list(range(20))
    assert y.tolist() == [0] * 7 + [1] * 3 + [0] * 3 + [1] * 7


strata = st.lists(st.integers(0, 4), min_size=1, max_size=60).filter(any)


@given(strata, strata, st.sampled_from([0.1, 0.2, 0.3, 0.5, 0.8]))
def test_thresholds_balance_z_and_label_the_most_voted(low, high, gamma):
    votes, z = np.array(low + high), np.repeat([0, 1], [len(low), len(high)])
    rows, y = threshold(votes, gamma, np.random.default_rng(0), z=z)
    assert len(set(rows)) == len(rows) == 2 * z[rows].sum()
    for level, share in ((0, 1 - gamma), (1, gamma)):
        labels, own = y[z[rows] == level], votes[rows][z[rows] == level]
        assert abs(labels.sum() - share * len(labels)) <= 0.5 + 1e-9
        assert own[labels == 1].min(initial=9) >= max(own[labels == 0].max(initial=0), 1)
