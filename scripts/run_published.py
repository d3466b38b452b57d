"""Make the manual's text results: ``python scripts/run_published.py DATA RUNS [NAME ...]``.

DATA holds the corpora that docs/results.md lists, and RUNS gets a run folder for each NAME, from which it
resumes. Each finished run replaces its file in docs/results/. ``make docs`` then rewrites the manual.
"""

import json
import sys
from pathlib import Path
from typing import Any

import textexp
from cfinv.io.files import write_text
from textexp.experiments.options import ExperimentOptions
from textexp.experiments.veitch2021.comparison import prepare

RESULTS = Path(__file__).parents[1] / "docs" / "results"
_ONCE = {"seeds": 1, "precision": "bfloat16"}
_MINILM = _ONCE | {"model": "sentence-transformers/all-MiniLM-L6-v2"}
_METHODS = ["none", "marginal", "conditional", "reweighting"]

PUBLISHED: dict[str, dict[str, Any]] = {
    "synthetic": _ONCE
    | {"data": ["blitzer.jsonl"], "model": "google-bert/bert-base-uncased", "learning_rate": 5e-5}
    | {"epochs": 1, "batch_size": 128, "methods": ["none", "marginal", "conditional", "estimated-pairing"]}
    | {"strengths": {"marginal": [16], "conditional": [128], "estimated-pairing": [32]}},
    "causal": _MINILM
    | {"data": ["blitzer.jsonl"], "epochs": 1, "batch_size": 128, "max_length": 64}
    | {"methods": _METHODS, "strengths": [128]},
    "mnli": _MINILM
    | {"data": ["mnli"], "epochs": 2, "methods": [*_METHODS, "group-dro"]}
    | {"strengths": {"marginal": [16], "conditional": [16], "group-dro": [0.1]}},
    "paper": {"seeds": 1}
    | {"data": ["blitzer.jsonl", "mnli"], "rows": 14_000, "preset": "quick", "epochs": 2, "max_length": 48}
    | {"methods": _METHODS, "strengths": [32]},
    "shortcuts": {"data": ["blitzer.jsonl", "mnli", "yelp_style_rewrites.csv.gz", "hatexplain.csv.gz"]},
    "joshi-subsampling": {"data": ["mnli"], "seeds": 5},
    "joshi-probing": {"data": ["mnli"], "seeds": 3},
}
# What is stored of an experiment's JSON. Any other is stored as one comparison of the paper's.
_KEPT = {"paper": ["experiments"], "shortcuts": ["settings", "runs"]}
_KEPT |= {name: ["title", "runs"] for name in ("joshi-subsampling", "joshi-probing")}


def record(name: str, data: Path, out: Path) -> dict[str, Any]:
    options = PUBLISHED[name] | {"data": [data / each for each in PUBLISHED[name]["data"]], "out": out / name}
    if name in _KEPT:
        found = textexp.experiment(name, **options).to_dict()
        found = {key: found[key] for key in _KEPT[name]}
    else:
        prepared = prepare(ExperimentOptions(name, **options))
        found = prepared.record(prepared.run())
    return {"options": PUBLISHED[name]} | found


def save(name: str, content: dict[str, Any]) -> None:
    """Numbers keep five digits, and each run has a line of its own."""
    rounded = json.loads(json.dumps(content), parse_float=lambda text: float(f"{float(text):.5g}"))
    write_text(RESULTS / f"{name}.json", json.dumps(rounded).replace("}, {", "},\n{") + "\n")


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(PUBLISHED):
        sys.exit(f"{__doc__}\nThe names are {', '.join(PUBLISHED)}.")
    for experiment in sys.argv[3:] or PUBLISHED:
        save(experiment, record(experiment, Path(sys.argv[1]), Path(sys.argv[2])))
