import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import scm

EXAMPLES = Path(__file__).parents[3] / "examples"
DRUG = [
    *(
        "bounds",
        "--experimental",
        EXAMPLES / "drug_trial.csv",
        "--observational",
        EXAMPLES / "drug_survey.csv",
    ),
    *("--cause", "drug", "--effect", "died", "--count", "count"),
]


def ends(bound):
    return bound["lower"], bound["upper"]


def test_json_has_exact_fractions_and_limits(cli):
    found = cli(*DRUG, "--event", "Y0=0", "--given", "X=1,Y=1", "--json").json
    assert [ends(found[name]) for name in ("pn", "ps", "pns", "ace", "event")] == [
        ("1", "1"),
        ("1/486", "5/162"),
        ("1/500", "2/125"),
        ("1/500", "1/500"),
        ("1", "1"),
    ]
    assert found["ace"]["confidence_lower"] < 0 < 0.002 < found["ace"]["confidence_upper"]


def test_text_has_a_sentence_for_each_quantity_and_the_assumptions(cli):
    text = " ".join(cli(*DRUG, "--payoffs", "complier=-1000,always=0,never=0,defier=1000").out.split())
    assert "between 0.2% and 1.6% would have died=yes under drug=yes but not under drug=no" in text
    assert "mean payoff of -2." in text and "taken as a sample of the population" in text


def test_a_contradiction_is_bad_input(cli):
    assert "contradict the assumptions (exogeneity" in cli(*DRUG, "--exogenous").error


def test_a_trial_with_non_compliance_may_be_given_as_experimental(cli):
    columns = ["--cause", "vitamin", "--effect", "survived", "--instrument", "assigned", "--count", "count"]
    found = cli("bounds", "--experimental", EXAMPLES / "vitamin_a.csv", *columns, "--json").json
    assert ends(found["ace"]) == ("-3409434/17518159", "188975/35036318")


def test_saved_witnesses_load_and_attain_their_bounds(cli, tmp_path):
    assert cli(*DRUG, "--no-limits", "--witnesses", tmp_path).status == 0
    model = scm.load(tmp_path / "ps_upper.toml")
    assert scm.causation(model, "X", "Y").ps == Fraction(5, 162)
    assert len(list(tmp_path.iterdir())) == 10


def test_a_report_keeps_users_labels_as_text(cli, tmp_path):
    rows = [f"{group},{x},{y},{3 + x * y}" for group in ("<b>a", r"$\frac$") for x in (0, 1) for y in (0, 1)]
    (tmp_path / "t.csv").write_text("\n".join(["g,x,y,n", *rows]))
    columns = ["--cause", "x", "--effect", "y", "--count", "n", "--by", "g", "--no-limits"]
    outcome = cli("bounds", "--experimental", tmp_path / "t.csv", *columns, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert outcome.status == 0 and "g=&lt;b&gt;a" in page and "<b>a" not in page


def test_the_command_imports_no_heavy_library():
    code = (
        "import sys; from cfinv_cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "assert not {'torch', 'transformers', 'matplotlib', 'sympy', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, *DRUG, "--json"], check=True, capture_output=True)
