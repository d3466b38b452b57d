import bz2
import contextlib
import gzip
import itertools
import lzma
import math
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError

LAWN = """\
network lawn {
}
variable Rain {
  type discrete [ 2 ] { yes, no };
}
variable Hose {
  type discrete [ 3 ] { <5, 5-12, on/off };
}
variable Wet {
  type discrete [ 2 ] { yes, no };
}
probability ( Rain ) {
  table 0.2, 0.8;
}
probability ( Hose | Rain ) {
  (yes) 0.7, 0.2, 0.1;
  (no) 0.3, 0.3, 0.4;
}
probability ( Wet | Rain, Hose ) {
  (yes, <5) 0.8, 0.2;
  (no, <5) 0.1, 0.9;
  (yes, 5-12) 0.9, 0.1;
  (no, 5-12) 0.5, 0.5;
  (yes, on/off) 0.9, 0.1;
  (no, on/off) 0.7, 0.3;
}
"""
WET_ROWS = LAWN[LAWN.index("  (yes, <5)") : -2]
HOSE = {"yes": [0.7, 0.2, 0.1], "no": [0.3, 0.3, 0.4]}
WET = {"yes": [0.8, 0.9, 0.9], "no": [0.1, 0.5, 0.7]}
JOINT = {
    (rain, hose, wet): chance * HOSE[rain][i] * (WET[rain][i] if wet == "yes" else 1 - WET[rain][i])
    for rain, chance in (("yes", 0.2), ("no", 0.8))
    for i, hose in enumerate(["<5", "5-12", "on/off"])
    for wet in ("yes", "no")
}


def joint(model):
    return model.distribution(["Rain", "Hose", "Wet"])


@pytest.mark.parametrize(
    "text",
    [
        LAWN,
        LAWN.replace("\n", "\r\n"),
        LAWN.replace("\n", " "),
        LAWN.replace(", ", ",").replace("[ ", "[").replace("( ", "(").replace(" {", "{"),
        LAWN.replace(",", "").replace("|", ""),
        LAWN.replace("0.", "."),
        LAWN.replace("0.7, 0.2, 0.1", "7e-1, 2.0E-01, 0.1"),
        LAWN.replace("0.7, 0.2, 0.1", "0.7007, 0.2002, 0.1001"),
        re.sub(r"\b(Rain|Hose|Wet|yes|no)\b", r'"\1"', LAWN),
        "// made by hand\n/* probability ( A ) { } */\n" + LAWN.replace(";\n", "; // { a remark; }\n"),
        LAWN.replace("{\n", '{\n  property "position = (1; 2)" ;\n').replace(
            "};", "};\n property a = { 1 };"
        ),
        LAWN.replace(WET_ROWS, "table 0.8 0.9 0.9 0.1 0.5 0.7 0.2 0.1 0.1 0.9 0.5 0.3;"),
        LAWN.replace("  (yes, 5-12) 0.9, 0.1;\n", "").replace("(yes, on/off)", "default"),
        LAWN.replace(WET_ROWS, "".join(reversed(WET_ROWS.splitlines(keepends=True)))),
        LAWN[LAWN.index("probability") :] + LAWN[LAWN.index("variable") : LAWN.index("probability")],
    ],
    ids=itertools.count(),
)
def test_each_dialect_gives_the_same_law(text):
    assert joint(scm.loads(text)) == pytest.approx(JOINT)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.BIF", bytes), ("a.bif.gz", gzip.compress), ("a.bif.bz2", bz2.compress), ("a.xz", lzma.compress)],
)
def test_compressed_files(tmp_path, name, pack):
    (file := tmp_path / name).write_bytes(data := pack(LAWN.encode("utf-16")))
    assert joint(scm.load(file)) == pytest.approx(JOINT)
    file.write_bytes(data[:-31])
    with pytest.raises(CfinvError, match=name):
        scm.load(file)


def test_the_monotone_coupling_follows_the_files_order_of_states(tmp_path):
    text = LAWN.replace("on/off", "1").replace("5-12", "0").replace("<5", "2")
    model = scm.loads(text, coupling="monotone")
    expected = {(2, 2): 0.3, (2, 0): 0.3, (2, 1): 0.1, (0, 1): 0.2, (1, 1): 0.1}
    model.save(tmp_path / "lawn.toml")
    for each in (model, scm.load(tmp_path / "lawn.toml")):
        assert each.distribution(["Hose(Rain='yes')", "Hose(Rain='no')"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "0.7, 0.2, 0.1",
            "0.7, 0.2, 0.2",
            r"line 15: the row \(yes\) of Hose .* sum to 1, not 0.7, 0.2, 0.2",
        ),
        ("0.7, 0.2, 0.1", "1.2, -0.3, 0.1", "sum to 1"),
        ("0.7, 0.2, 0.1", "0.7, nan, 0.3", "sum to 1"),
        ("0.7, 0.2, 0.1", "0,7 0,2 0,1", "needs 3 probabilities, and has 6"),
        ("0.2, 0.1;\n  (no) 0.3,", "0.3;\n  (no) 0.0, 0.3,", "needs 3 probabilities, and has 2"),
        ("  (no, 5-12) 0.5, 0.5;\n", "", r"Wet has no row \(no, 5-12\)"),
        ("(no, 5-12)", "(no, <5)", r"row \(no, <5\) twice"),
        ("(no, 5-12)", "(5-12, no)", "unknown state of Rain '5-12'"),
        ("(no, 5-12)", "(no)", "a state for each of 2 parents"),
        ("0.5, 0.5;", "0.5, 0.5", "line 19"),
        ("[ 3 ]", "[ 4 ]", "line 6: the variable Hose needs 4 different states"),
        ("<5, 5-12,", "7, 007,", "needs 3 different states"),
        ("variable Wet", "variable Rain", "Rain is declared twice"),
        ("Hose | Rain", "Hose | rain", "did you mean 'Rain'"),
        ("Hose | Rain", "Hose | Wet", "cycle"),
        ("Hose | Rain", "Hose | Hose", "listed twice"),
        ("( Hose | Rain )", "( Rain )", "Rain has a table already"),
        ("probability ( Rain ) {\n  table 0.2, 0.8;\n}", "", "Rain has no table"),
        ("discrete [ 3 ]", "continuous", "line 6: cannot read 'variable Hose"),
        (LAWN[16:], "", "no variables"),
    ],
    ids=itertools.count(),
)
def test_bad_networks_name_the_cause(old, new, message):
    with pytest.raises(CfinvError, match=message):
        scm.loads(LAWN.replace(old, new))


PIECES = [
    *'{}()[];,|"/*.-e019 \n',
    "table",
    "default",
    "property ",
    "yes",
    "Rain",
    "1e999",
    "\0",
    "\ud800",
    "²",
]


@settings(max_examples=500)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(LAWN)), st.integers(0, 9), st.sampled_from(PIECES) | st.text(max_size=2)
        ),
        max_size=3,
    )
)
def test_no_damaged_network_raises_anything_but_our_error(edits):
    text = LAWN
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    with contextlib.suppress(CfinvError):
        model = scm.loads(text, coupling="monotone")
        law = model.distribution(list(model.graph))
        assert math.isclose(sum(law.values()), 1) and min(law.values()) > 0


def test_loading_runs_no_code(tmp_path):
    call = "__import__('os').getcwd()"
    (file := tmp_path / "lawn.bif").write_text(
        LAWN.replace("{ yes, no }", "{ yes, no }; property " + call, 1)
    )
    scm.load(file)
    events = []

    def watch(frame, event, function):
        if event == "c_call":
            events.append(function.__name__)

    sys.setprofile(watch)
    try:
        scm.load(file)
    finally:
        sys.setprofile(None)
    assert "split" in events and not {"eval", "exec", "compile", "getcwd"} & set(events)


def test_the_commands_read_a_network(cli, tmp_path):
    (file := tmp_path / "lawn.bif.gz").write_bytes(gzip.compress(LAWN.encode()))
    answer = cli("query", file, "Wet(Rain='yes') == 'yes'", "--json").json
    assert (answer["value"], answer["kind"], answer["basis"]) == (pytest.approx(0.83), "probability", "exact")
    assert cli("query", file, "ate(Rain, Wet)", "--json").json["value"] == pytest.approx(0.83 - 0.46)
    assert "write Rain='yes'" in cli("query", file, "Wet(Rain=yes) == 'yes'").error
    assert "compare Wet with 'yes'" in cli("query", file, "Wet == yes").error
    causation = ("causation", file, "--cause", "Rain", "--effect", "Wet", "--json")
    assert "--coupling monotone" in cli(*causation).error
    answer = cli(*causation, "--coupling", "independent").json
    assert (answer["pn"], answer["coupling"]) == (pytest.approx(1 - 0.46), "independent")
    signatures = cli("signatures", file, "--z", "Wet", "--invariant", "Rain", "--observed", "Hose", "--json")
    assert signatures.json["conditioning_sets"] == []


@pytest.mark.parametrize(("coupling", "pn"), [("monotone", 0.423), ("independent", 0.591)])
def test_asia(real_data, coupling, pn):
    model = scm.load(real_data / "networks" / "asia.bif.gz", coupling=coupling)
    assert scm.causation(model, "smoke", "dysp").pn == pytest.approx(pn, abs=5e-4)
