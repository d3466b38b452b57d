import contextlib
import json
from fractions import Fraction as F

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from scm import strategies
from scm.io.model_files import dumps, to_document

CLEAN = """\
# Un modèle écrit à la main
[noise]
U = ["1/2", "1/2"]
N = ["3/4", "1/4"]
K = [0.9, 0.1]

[equations]
W = "Y ^ K"
Y = "U"
Z = "U ^ N"
A = { parents = ["Z"], rows = [[0, 0], [1, 1]] }

[roles]
x = ["W", "A"]
y = "Y"
z = "Z"
confounder = "U"
selection = [["1", "1/2"], ["1/2", "1"]]
"""


def test_decimals_are_exact_and_equations_come_in_any_order():
    model = scm.loads(CLEAN)
    assert model.probability("W != Y") == F(1, 10)
    assert model.probability("Y == Z") == F(6, 7)
    assert model.probability("Y == Z", selected=False) == F(3, 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    (file := tmp_path / "model.toml").write_bytes(CLEAN.replace("\n", newline).encode(encoding))
    assert to_document(scm.load(file)) == to_document(scm.loads(CLEAN))


@settings(max_examples=40)
@given(strategies.models(), st.booleans())
def test_saving_and_loading_keeps_the_law(model, as_json):
    loaded = scm.loads(json.dumps(to_document(model)) if as_json else dumps(model), as_json=as_json)
    variables = [*model.order, scm.at(model.roles.x[0], Z=0)]
    assert loaded.distribution(variables) == model.distribution(variables)
    assert loaded.roles.names == model.roles.names


@pytest.mark.parametrize("suffix", [".toml", ".json"])
def test_names_functions_floats_and_symbols_survive_a_file(tmp_path, suffix):
    model = scm.SCM(
        {"Mood": {"sad": 1 / 3, "glad": 2 / 3}, "Z": {-1: "1 - p", 1: "p"}},
        {"Stars": lambda Mood, Z: 2.5 if Mood == "sad" else 4 + Z},
        {"x": "Stars", "y": "Mood", "z": "Z", "selection": {"glad": [1, "1/2"], "sad": [1, 1]}},
    )
    model.save(tmp_path / f"model{suffix}")
    loaded = scm.load(tmp_path / f"model{suffix}")
    assert loaded.distribution(["Stars"]) == model.distribution(["Stars"])
    assert loaded.probability("Stars == 2.5", given="Z == 1") == F(1, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Y = "U"', 'Y = "W"', "cycle: W -> Y -> W"),
        ('"U ^ N"', '"U ^ n"', "equation Z: unknown variable 'n' (did you mean 'N'?)"),
        ("[0.9, 0.1]", "[0.9, 0.2]", "noise K: the probabilities sum to 11/10, not 1"),
        ("[0.9, 0.1]", "[1.1, -0.1]", "noise K: the probability 11/10 is not between 0 and 1"),
        ("[0.9, 0.1]", '["1/0", 0.1]', "divides by zero"),
        ("[0.9, 0.1]", '["0,9", "0,1"]', "'0,9' is not a probability"),
        ("[0.9, 0.1]", "[nan, 0.1]", "is not a probability"),
        ("[0.9, 0.1]", "[1e-99999999, 1]", "noise K"),
        ("[0.9, 0.1]", "[]", "sum to 0"),
        (", [1, 1]]", "]", "equation A: the table has no row at Z=1"),
        ("[1, 1]]", "[1, 1], [1, 0]]", "two rows give different outputs at Z=1"),
        ("[1, 1]]", "[1]]", "needs 2 entries"),
        (
            '"U ^ N"',
            "\"__import__('os').getcwd()\"",
            "equation Z: \"__import__('os').getcwd()\" is not allowed",
        ),
        ('"U ^ N"', '"U.real"', "is not allowed"),
        ('"U ^ N"', '"~U"', "is not allowed"),
        ('"U ^ N"', '"Y(U=1)"', "is not allowed"),
        ('"U ^ N"', '"U ^"', "equation Z: cannot read"),
        ('"U ^ N"', '"U // N"', "division by zero at U=0, N=0"),
        ('"U ^ N"', '"9**9**9"', "exceeds the limit"),
        ('"U ^ N"', "\"'a' * 999999999999\"", "is not a number"),
        ('"U ^ N"', "\"U == 'heads'\"", "unknown value of U 'heads'"),
        ('"U ^ N"', f'"{"-" * 5000}U"', "nests deeper"),
        ('"U ^ N"', f'"{"(" * 500}U{")" * 500}"', "equation Z"),
        ('Y = "U"', 'U = "N"', "U is both noise and an equation"),
        ('y = "Y"', 'y = "label"', "roles: unknown variable 'label'"),
        ('y = "Y"', 'y = "Z"', "y and z are both"),
        ('z = "Z"', "", "z must be given"),
        ("confounder", "confouder", "did you mean 'confounder'"),
        ("[equations]", "[equation]", "did you mean 'equations'"),
        ('[["1", "1/2"], ["1/2", "1"]]', "[[0, 0], [0, 0]]", "selection: it keeps nobody"),
        ('[["1", "1/2"], ["1/2", "1"]]', "[[1, 1]]", "one entry for each value of Y"),
        ("[noise]", "[noise", "not valid TOML"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_models_get_one_line_with_the_cause_and_the_place(cli, tmp_path, old, new, message):
    (file := tmp_path / "model.toml").write_text(CLEAN.replace(old, new), encoding="utf-8")
    error = cli("verify", file).error
    assert message in error and "model.toml" in error


def test_selection_that_keeps_only_what_cannot_occur(cli, tmp_path):
    text = CLEAN.replace('"U ^ N"', '"U"').replace('[["1", "1/2"], ["1/2", "1"]]', "[[0, 1], [1, 0]]")
    (file := tmp_path / "model.toml").write_text(text, encoding="utf-8")
    assert "keeps nobody" in cli("verify", file).error
    with pytest.raises(CfinvError, match="keeps nobody"):
        scm.load(file).sample(10)


def test_a_missing_file_and_a_repeated_key(cli, tmp_path):
    assert "no such file" in cli("verify", tmp_path / "absent.toml").error
    assert "did you mean 'coin-bet'" in cli("verify", "coinbet").error
    with pytest.raises(CfinvError, match="'U' appears twice"):
        scm.loads('{"noise": {"U": [1], "U": [1]}}', as_json=True)


def test_a_function_with_too_many_parents_is_refused_before_it_is_called():
    with pytest.raises(CfinvError, match="equation Y: .* 100,000,000 rows"):
        scm.SCM({name: [F(1, 100)] * 100 for name in "ABCD"}, {"Y": lambda A, B, C, D: 1 / 0})


TOKENS = [
    *"UNYZ01 2()-+*/%^<,='",
    "**",
    "//",
    " if ",
    " else ",
    " and ",
    "not ",
    "min(",
    "0.5",
    "9" * 18,
    "'a'",
    "1e999",
]
WORDS = st.sampled_from(
    ["U", "Y", "Z", "x", "y", "z", "parents", "rows", "selection", "1/2", "p", "1-p", "0", "1"]
)
TEXTS = WORDS | st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
PLACES = [
    ("noise",),
    ("noise", "U"),
    ("noise", "K", 0),
    ("equations",),
    ("equations", "Z"),
    ("equations", "Y"),
    ("equations", "A", "parents"),
    ("equations", "A", "rows"),
    ("equations", "A", "rows", 0, 1),
    ("roles",),
    *(("roles", role) for role in ("x", "y", "confounder", "selection")),
    ("roles", "selection", 0, 0),
]


@settings(max_examples=600)
@given(st.sampled_from(PLACES), VALUES | TEXTS)
def test_no_damaged_model_raises_anything_but_our_error(place, value):
    document = part = to_document(scm.loads(CLEAN))
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    with contextlib.suppress(CfinvError):
        assert scm.verify(scm.loads(json.dumps(document), as_json=True)).components


@settings(max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text(max_size=4) | TEXTS)
def test_no_damaged_text_raises_anything_but_our_error(start, length, text):
    with contextlib.suppress(CfinvError):
        assert scm.loads(CLEAN[:start] + text + CLEAN[start + length :]).noise


def test_keys_that_read_as_numbers_are_numbers():
    model = scm.SCM({"X": {"+1": "1/4", "-1": "1/4", "1/2": "1/2"}}, {"Y": "X == 1"})
    assert model.values("X") == (-1, F(1, 2), 1) and model.probability("Y") == F(1, 4)


@pytest.mark.parametrize(
    ("equation", "message"),
    [("R == ('helpd' if X else 'hurt')", "did you mean 'helped'"), ("R == X", "never equal")],
)
def test_a_comparison_that_can_never_hold_is_a_slip(equation, message):
    with pytest.raises(CfinvError, match=message):
        scm.SCM({"X": [0.5, 0.5], "R": {"helped": 0.5, "hurt": 0.5}}, {"Y": equation})
