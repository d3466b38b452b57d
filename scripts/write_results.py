"""Fill in the text results of the manual and the README, and draw their figures, from docs/results/.

A page marks each generated part with <!-- results: NAME --> and <!-- end -->.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from draw_examples import save
from write_docs import DOCS, table

from cfinv.io.files import write_text
from cfinv.report.views import ReportTable
from cfinv.stats import proportion
from cfinv.structure import Structure
from estimators.sweeps.plots import Chart
from estimators.sweeps.result import METRIC_NAMES, Sweep
from estimators.sweeps.runs import setting_name
from textexp.experiments.joshi2022.probing import Probed
from textexp.experiments.joshi2022.result import JoshiResult
from textexp.experiments.joshi2022.subsampling import Subsampled
from textexp.experiments.shortcuts.result import DEFAULT, ShortcutBenchmark
from textexp.experiments.veitch2021.claims import CLAIMS, PaperClaims

PAGES = (DOCS / "results.md", DOCS / "joshi.md", DOCS.parent / "README.md")
_PART = re.compile(r"(<!-- results: ([\w-]+) -->)(\n?).*?\n?(<!-- end -->)", re.DOTALL)
_MODELS = {"bert-base-uncased": "BERT-base", "all-MiniLM-L6-v2": "MiniLM"}
_EXPERIMENTS = ("synthetic", "causal", "mnli")


def read(name: str) -> dict[str, Any]:
    return json.loads((DOCS / "results" / f"{name}.json").read_bytes())


def parts() -> dict[str, str]:
    records = {name: read(name) for name in _EXPERIMENTS}
    claims, tiny = PaperClaims(records), PaperClaims(read("paper")["experiments"])
    found = {"runs": _runs(records), **_shortcuts(), **_flips(records["synthetic"])}
    for claim in CLAIMS:
        shown = claims.table(claim)
        found |= {claim: table(shown.columns, shown.rows), f"{claim}-verdict": claims.verdict(claim)}
        found[f"{claim}-tiny"] = tiny.verdict(claim)
    for name, result in _joshi().items():
        tables = [each for each in result.view().sections if isinstance(each, ReportTable)]
        found[name] = "\n\n".join(table(each.columns, each.rows) for each in tables)
    return found


def filled(page: Path, found: dict[str, str]) -> str:
    def fill(match: re.Match[str]) -> str:
        gap = "\n\n" if match[3] else ""  # a part on lines of its own is a table
        return f"{match[1]}{gap}{found[match[2]]}{gap}{match[4]}"

    return _PART.sub(fill, page.read_text("utf-8"))


def _runs(records: dict[str, Any]) -> str:
    rows = [
        [
            name,
            _MODELS[Path(own["recipe"]["model"]).name],
            *(f"{own['rows'][part]:,}" for part in ("train", "test")),
            *(own["recipe"][key] for key in ("epochs", "batch_size", "max_length")),
        ]
        for name, own in records.items()
    ]
    return table(["experiment", "model", "training rows", "test rows", "epochs", "batch", "tokens"], rows)


def _flips(record: dict[str, Any]) -> dict[str, str]:
    size, found, rows = record["rows"]["test"], {}, []
    for run in record["runs"]:
        flips = proportion(round(run["flip_rate"] * size), size)
        found[f"flips-{run['method']}"] = f"{flips.value:.1%}"
        accuracies = (run["accuracy"], run["accuracy_by_domain"]["0.5"], run["worst_domain_accuracy"])
        name = setting_name(run["method"], run["strength"])
        rows.append([name, format(flips, ".1%"), *(f"{each:.1%}" for each in accuracies)])
    columns = ["BERT-base on `synthetic`", "flips", "accuracy", "with Y independent of Z", "worst domain"]
    return found | {"synthetic": table(columns, rows)}


def _shortcuts() -> dict[str, str]:
    stored = read("shortcuts")
    benchmark = ShortcutBenchmark("", stored["settings"], pd.DataFrame(stored["runs"]))
    flips, natural = benchmark.view().sections[1:3]
    named = {"shortcut-flips": flips, "shortcut-groups": natural}
    found = {name: table(shown.columns, shown.rows) for name, shown in named.items()}
    summary = benchmark.summary().query("metric == 'flip_rate' and task != 'identity-swaps'")
    summary["flips"] = [each.value for each in summary["score"]]
    signatures = {run["task"]: Structure(run["structure"]).signature for run in stored["runs"]}
    method = summary["setting"].str.split().str[0]
    for name, kept in (
        ("none", method == "none"),
        ("penalty", method == summary["task"].map(signatures)),
        ("default", method == DEFAULT),
    ):
        found[f"range-{name}"] = _span(summary[kept].groupby("task")["flips"].min())
    return found


def _joshi() -> dict[str, JoshiResult]:
    kinds = {"joshi-subsampling": Subsampled, "joshi-probing": Probed}
    stored = {name: read(name) for name in kinds}
    return {name: kinds[name](own["title"], pd.DataFrame(own["runs"])) for name, own in stored.items()}


def _span(shares: Iterable[float]) -> str:
    return f"{min(shares):.1%} to {max(shares):.1%}"


def draw() -> None:
    records = {name: read(name) for name in _EXPERIMENTS}
    figures = {
        "flips": _chart(records["synthetic"]).figure([("accuracy", "flip_rate")]),
        "domains": _chart(records["causal"]).figure([("domain", "accuracy_by_domain")]),
        "groups": _chart(records["mnli"]).figure([("accuracy", "worst_group_accuracy")]),
        "reweighting": PaperClaims(records).plot(["reweighting"]),
    }
    figures = {f"results-{name}": figure for name, figure in figures.items()}
    save(figures | {name: result.plot() for name, result in _joshi().items()})


def _chart(record: dict[str, Any]) -> Chart:
    runs = pd.DataFrame(record["runs"]).astype(dict.fromkeys(METRIC_NAMES, float))
    kept = {key: record[key] for key in ("rule", "chosen_strengths", "title")}
    validation, structure = pd.DataFrame(record["validation"]), Structure(record["structure"])
    return Chart(Sweep(runs=runs, validation=validation, structure=structure, chosen=None, **kept))


if __name__ == "__main__":
    generated = parts()
    for path in PAGES:
        write_text(path, filled(path, generated))
    draw()
