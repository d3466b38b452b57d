"""A page leads with the verdict, a picture and what to do next, and its figures can be read."""

import base64
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import estimators
import scm
from cfinv.report.images import stack
from cfinv.report.plotting import draw_intervals, subplots
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View, to_html
from cfinv.stats import Estimate
from cfinv.structure import Structure
from cfinv_cli.report import page
from estimators.repair.tradeoff import OperatingPoint, Tradeoff

NAMES = [
    "\u6771\u4eac",
    "\u0939\u093f\u0902\u0926\u0940",
    "</text><script>$x$&",
    *(f"g{n}" for n in range(17)),
]


@pytest.fixture(scope="module")
def audit():
    """Twenty groups, of which the smallest, the first, is favoured."""
    rng = np.random.default_rng(0)
    z = np.repeat(np.arange(20), [80] + [100] * 19)
    y = rng.integers(0, 2, len(z))
    score = 1 / (1 + np.exp(1 - 2 * y - rng.normal(size=len(z)) - 3 * (z == 0)))
    table = pd.DataFrame({"z": np.array(NAMES)[z], "y": y, "score": score})
    return estimators.audit(table, prediction="score", z="z", y="y", structure="anti-causal", permutations=39)


def test_a_page_reads_in_order_and_its_labels_stay_text(audit):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        html = page(audit).partition("<body>")[2]
    marks = ["Failed:", "<img", "What to do next", "The gap in equalised odds is", "<details>", "To repeat"]
    assert sorted(marks, key=html.index) == marks
    unfolded = re.sub("<details>.*?</details>", "", html, flags=re.DOTALL)
    assert (unfolded.count("<img"), unfolded.count("<table"), html.count("<script")) == (1, 0, 0)
    narrow, wide = map(base64.b64decode, re.findall(r"svg\+xml;base64,([^\"]+)", unfolded))
    for drawing, points in ((narrow, 331.2), (wide, 648)):
        root = ElementTree.fromstring(drawing)
        assert root.get("width") == f"{points}pt"
        assert {each.text for each in root.iterfind(".//{*}text")} >= set(NAMES)


def test_the_terminal_defines_a_measure_before_its_table_and_ends_with_the_next_steps(audit):
    text = " ".join(str(audit).split())
    marks = ["Failed:", "The selection rate is", "Rates for", "maximum mean discrepancy", "Effect size ("]
    assert sorted([*marks, "What to do next"], key=text.index) == [*marks, "What to do next"]


def test_verdicts_differ_by_word_and_symbol():
    banners = [to_html(View("Found.", gate=Gate(verdict, "why"))) for verdict in GateVerdict]
    shown = [re.sub("<.*?>", "", banner) for banner in banners]
    assert shown == [f"{word}: whyFound." for word in ("\u2713 Passed", "? Inconclusive", "\u2717 Failed")]


def test_only_long_tables_fold_and_a_next_step_stays_text():
    def html(rows):
        return to_html(View("", [ReportTable("", ["a"], [[1]] * rows)], next_steps=["`<i>` <b>"]))

    assert ("<details>" in html(10), "<details>" in html(11)) == (False, True)
    assert "<code>&lt;i&gt;</code> &lt;b&gt;" in html(1)


def test_the_group_that_sets_the_gap_is_drawn_though_it_is_the_smallest(audit):
    (legend,) = audit.plot().subfigs[0].legends
    assert NAMES[0] in [text.get_text().strip() for text in legend.get_texts()]


@pytest.mark.filterwarnings("ignore:no installed font")
def test_no_axis_shows_a_negative_squared_mmd_and_no_legend_covers_data(audit):
    assert min(cell.mmd2.lower for cell in audit.cells) < 0
    figure = estimators.SignatureTest.plot(audit)
    assert figure.axes[0].get_xlim()[0] == 0 == min(min(line.get_xdata()) for line in figure.axes[0].lines)
    for _ in ("wide", "narrow"):
        figure.draw_without_rendering()
        (legend,) = figure.legends
        assert not any(legend.get_window_extent().overlaps(panel.get_tightbbox()) for panel in figure.axes)
        assert stack(figure)


def test_a_tradeoff_is_joined_in_the_order_of_its_axis():
    accuracies = {0.3: 0.85, 0.05: 0.8, 0.2: 0.79, 0.1: 0.8}
    points = tuple(OperatingPoint(1, accuracy, gap, 0.01, 0, False) for gap, accuracy in accuracies.items())
    figure = Tradeoff("demographic parity", 100, 0.5, None, points, 1, True, ()).plot()
    joined = [list(line.get_xdata()) for line in figure.axes[0].lines if line.get_linestyle() == "-"]
    assert joined == [[0.05, 0.1, 0.3]]


@pytest.mark.parametrize("structure", Structure)
def test_every_node_of_a_structure_says_what_it_is(structure):
    nodes = [text.get_text() for text in scm.plot_graph(structure).axes[0].texts if text.get_text()]
    assert {"Y\n(label)", "Z\n(attribute)"} < set(nodes) and all("\n(" in node for node in nodes)


def test_a_png_takes_a_missing_letter_from_another_font(tmp_path):
    figure, axes = subplots()
    draw_intervals(axes, ["\U0001d49c"], [Estimate(1, 0, 2, 1)])  # in matplotlib's STIX, and not in DejaVu
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        figure.savefig(tmp_path / "figure.png")
    assert len(axes.get_yticklabels()[0].get_fontfamily()) == 2


def test_a_stored_view_without_definitions_or_next_steps_opens(tmp_path):
    released = Path(__file__).parents[1] / "fixtures" / "format1" / "finished"
    for name in ("settings.json", "result.json"):
        (tmp_path / name).write_bytes((released / name).read_bytes())
    (tmp_path / "view.json").write_text('{"headline": "Kept.", "sections": ["A note."]}')
    assert str(estimators.show(tmp_path)) == "Kept.\n\nA note."


@pytest.mark.parametrize(
    ("command", "banner"),
    [
        ("verify z-causes-label", "headline passed"),
        ("verify --conjecture conditional-signature z-causes-label", "headline failed"),
        ("falsify 3.2(1) --models 5", "headline inconclusive"),
        ("signatures no-signature", "headline"),
        ("query coin-bet Y(X=0)==0", "headline"),
        ("causation coin-bet --cause X --effect Y", "headline"),
        ("bounds --experimental drug_trial.csv --cause drug --effect died --count count", "headline"),
    ],
)
def test_a_command_gives_a_verdict_a_picture_definitions_and_next_steps(
    command, banner, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    run = cli(*command.split(), "--report", tmp_path / "page.html")
    assert "What to do next:" in run.out, run.err
    html = (tmp_path / "page.html").read_text("utf-8").partition("<body>")[2]
    marks = [f'<div class="{banner}">', "<img", "What to do next", 'class="definitions"', 'class="command"']
    assert sorted(marks, key=html.index) == marks
