import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from estimators.tabular.z_columns import find_z_columns

random = np.random.default_rng(0)
RACE, AGE = random.integers(0, 3, 600), random.integers(20, 70, 600)
TABLE = pd.DataFrame(
    {
        "id": np.arange(600),
        "named": np.array(["c", "a", "b"])[RACE],
        "is_b": RACE == 2,
        "scaled": (RACE - 1) / 0.8,
        "proxy": np.where(random.random(600) < 0.03, 0, RACE),
        "constant": 1,
        "age": AGE,
    }
)


def test_recodings_and_dummies_are_z_and_a_proxy_is_not():
    assert find_z_columns(TABLE, "auto", {"z": RACE}).names == ["named", "is_b", "scaled"]
    numbers = TABLE.drop(columns="named").to_numpy(float)
    partly_known = {"z": np.where(AGE < 30, -1, RACE)}
    for matrix in (numbers, sparse.csr_matrix(numbers)):
        assert find_z_columns(matrix, "auto", partly_known).names == [1, 2]
        assert find_z_columns(matrix, "auto", {"z": AGE / 10}).names == [5]


def test_a_finer_column_is_z_only_by_name():
    assert find_z_columns(TABLE, "auto", {"Age": (AGE > 40) * 1}).names == ["age"]
    found = find_z_columns(TABLE[["named", "age"]], "auto", {"z": (RACE == 0) * 1})
    assert not found.names and "reveals Z in column 'named'" in found.notes[0]


@pytest.mark.parametrize("form", [lambda x: x, np.asarray, sparse.csr_matrix])
def test_versions_keep_the_other_columns_and_weigh_by_frequency(form):
    x = form(TABLE[["age", "is_b", "scaled"]].astype(float))
    versions = list(find_z_columns(x, [1, 2], {}).versions(x))
    assert [share for _, share in versions] == sorted(np.bincount(RACE) / 600, reverse=True)
    for version, _ in versions:
        cells = version.toarray() if sparse.issparse(version) else np.asarray(version)
        assert (cells[:, 0] == AGE).all() and len(np.unique(cells[:, 1:], axis=0)) == 1


@pytest.mark.parametrize("form", [lambda x: x, np.asarray, sparse.csr_matrix])
def test_the_dummies_of_merged_levels_are_z_and_a_rare_category_is_not(form):
    rare = np.arange(600) == np.flatnonzero(RACE == 1)[0]
    x = form(pd.DataFrame(np.column_stack([AGE, rare, np.eye(3)[RACE]])))
    assert find_z_columns(x, "auto", {"z": (RACE == 0) * 1}).names == [2, 3, 4]


def test_a_dummy_of_part_of_a_level_is_z_only_by_name():
    x, z = TABLE[["id", "is_b"]].rename(columns={"is_b": "race_b"}), (RACE == 0) * 1
    assert find_z_columns(x, "auto", {"Race": z}).names == ["race_b"]
    found = find_z_columns(x, "auto", {"z": z})
    assert not found.names and "'race_b'" in found.notes[0]


def test_the_dummy_of_a_tiny_group_is_z():
    z = np.where(np.arange(600) < 3, 3, RACE)
    assert find_z_columns(TABLE[["age"]].assign(tiny=z == 3), "auto", {"z": z}).names == ["tiny"]


def test_untidy_copies_of_z():
    shouted = TABLE["named"].mask(AGE > 60, TABLE["named"].str.upper())
    x = pd.DataFrame(
        {"shouted": shouted, "race": TABLE["proxy"], "both": 2 * RACE + AGE % 2, "z": random.random(600)}
    )
    assert find_z_columns(x[["shouted", "z"]], "auto", {"z": RACE}).names == ["shouted"]
    assert find_z_columns(x, "auto", {"race": RACE, "odd": AGE % 2}).names == ["shouted", "race", "both"]
    found = find_z_columns(x, "auto", {"band": (x["z"] > 0.5).to_numpy(int)})
    assert not found.names and "reveals Z in column 'z'." in found.notes[0]
