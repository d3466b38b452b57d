import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from scm.core.graph_syntax import parse_graph

INSTRUMENT = {("Z", "X"), ("X", "Y"), ("U(X,Y)", "X"), ("U(X,Y)", "Y")}
DAGITTY = """dag {
bb="-0.5,-0.5,0.5,0.5"
X [exposure,pos="-0.200,0.1"]
Y [outcome,pos="0.3,0.1"]
Z [pos="-0.4,0.1"]
X -> Y
X <-> Y [pos="0.1,-0.2"]
Z -> X
}
"""


@pytest.mark.parametrize(
    "text",
    [
        "Z -> X -> Y, X <-> Y",
        "Y<-X<-Z;Y<->X",
        "Z → X → Y\r\nX ↔ Y # confounded\n",
        'dag{Z->"X"->Y X<->Y}',
        "dag { Z -> { X } X ->\n Y; { X } <-> Y }",
        DAGITTY,
    ],
)
def test_each_syntax_gives_the_same_graph(text):
    graph = parse_graph(text)
    assert set(graph.edges) == INSTRUMENT and len(graph) == 4 and graph.nodes["U(X,Y)"]["latent"]


def test_names_may_hold_vowel_signs():
    assert list(parse_graph("दवा -> परिणाम -> ผลลัพธ์").edges) == [("दवा", "परिणाम"), ("परिणाम", "ผลลัพธ์")]


def test_groups_marks_and_quoted_names():
    graph = parse_graph('dag { "blood pressure" [latent] S [selected] {A B} -> {"blood pressure" S} }')
    assert len(graph.edges) == 4 and graph.nodes["blood pressure"]["latent"] and graph.nodes["S"]["selected"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blood pressure -> Y", "cannot read"),
        ("dag { X -- Y }", "cannot read"),
        ("pdag { X -> Y }", "write a dag"),
        ("X -> Y -> X", "cycle: X -> Y -> X"),
        ("X <-> X", "to itself"),
        ("dag { X [latnet] }", "unknown mark"),
        ("dag { X -> Y", "cannot read"),
        ("dag { }", "empty"),
    ],
)
def test_bad_graphs(text, message):
    with pytest.raises(CfinvError, match=message):
        parse_graph(text)


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'XY{}[],;"= \n#', "->", "<-", "<->", "dag", "latent"])).map("".join))
def test_no_text_raises_anything_but_our_error(text):
    with contextlib.suppress(CfinvError):
        assert parse_graph(text)


@pytest.mark.parametrize("name", ["graph.dag", "{graph}.txt"])
def test_signatures_from_a_dagitty_file(cli, tmp_path, name):
    (file := tmp_path / name).write_text("dag { S [selected] H [latent] W -> Y -> S <- Z -> H }")
    question = ("signatures", file, "--z", "Z", "--invariant", "W", "--observed")
    assert cli(*question, "Y", "--json").json["conditioning_sets"] == [["Y"]]
    assert "H is marked as latent" in cli(*question, "H").error
    scm.example("anti-causal").save(file := tmp_path / "{model}.txt")
    assert cli("signatures", file).status == 0
    confounded = scm.derive_signatures("W <- Y <-> Z", z="Z", invariant="W", observed="Y")
    assert confounded.conditioning_sets == [["Y"]]


@pytest.mark.parametrize("z", [["--z", "A", "--z", "B"], ["--z", "B", "--z", "A"], ["--z", "A,B"]])
def test_every_z_counts(cli, z):
    question = ("signatures", "Y -> W, Y -> A, B -> V", "--observed", "Y", "--json", "--invariant", "W")
    assert cli(*question, "--z", "B").json["minimal"] == [[]]
    answer = cli(*question, *z).json
    assert (answer["z"], answer["minimal"]) == (["A", "B"], [["Y"]])
    assert "affects V" in cli(*question, "--invariant", "V", *z).error
