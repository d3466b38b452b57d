"""The figures of docs/features.md and docs/stress.md: features and stress tests on real models and text.

python -m benchmarks.features_validation CAD_FOLDER MNLI_DEV_FILE HANS_FILE
"""

import re
import sys
from pathlib import Path
from statistics import fmean

import pandas as pd

import cfinv
import scm
import textexp
from benchmarks.timing import print_table
from benchmarks.verdict_oracle import VERDICT_FEATURES, read_verdict
from textexp.corpora.generated import verdicts
from textexp.edits.perturbations import exclaim

DIRECTORS = "Spielberg|Hitchcock|Kubrick|Tarantino|Scorsese|Lynch|Burton|Eastwood"


def against_the_exact_engine():
    world = verdicts()

    def repeat(removal, samples):
        # One seed for all would pick the same ranks of every sample's sorted texts, and so repeat its error.
        options = {"features": list(VERDICT_FEATURES), "removal": removal, "draws": 1, "label": 1}
        return [
            textexp.features(read_verdict, world.sample(1000, seed)["text"], seed=seed, **options)
            for seed in range(samples)
        ]

    runs = repeat("delete", 100), repeat("infill", 5)
    for word, variable in VERDICT_FEATURES.items():
        for quantity in ("pn", "ps"):
            exact = float(getattr(scm.causation(world.model, variable, "label"), quantity))
            cells = []
            for results in runs:
                found = [getattr(result[word], quantity) for result in results]
                covered = sum(each.lower <= exact <= each.upper for each in found)
                cells.append(f"{fmean(each.value for each in found):.3f} ({covered} of {len(found)})")
            yield word, quantity.upper(), f"{exact:.3f}", *cells


def findings(model, texts, features, **options):
    for own in textexp.features(model, texts, features, **options).features:
        category = own.category + "?" * (not own.settled)
        yield own.feature, own.label, f"{own.pn:.2f}", f"{own.ps:.2f}", f"{own.pn.n}, {own.ps.n}", category


def pairs(frame):
    return list(zip(frame["sentence1"], frame["sentence2"], strict=True))


def contrasts(sentiment, inference, cad, hans_file):
    hans = cfinv.read_table(hans_file).groupby(["heuristic", "gold_label"]).sample(50, random_state=0)
    snli = cfinv.read_table(cad / "snli" / "revised_hypothesis" / "test.tsv.gz")[:300]
    imdb = cfinv.read_table(cad / "imdb" / "test_paired.tsv.gz")[:100]
    for name, model, texts, y, groups in (
        ("HANS", inference, pairs(hans), hans["gold_label"], hans["heuristic"]),
        ("SNLI, revised hypotheses", inference, pairs(snli), snli["gold_label"], snli["sentence1"]),
        ("IMDb, revised reviews", sentiment, imdb["Text"], imdb["Sentiment"], imdb["batch_id"]),
    ):
        result = textexp.contrast(model, texts, y, groups=groups)
        members = ", ".join(f"{label} {rate.value:.0%}" for label, rate in result.accuracy_by_label.items())
        yield name, result.applied, f"{result.pair_accuracy:.0%}", members


def main(cad, mnli_file, hans_file):
    columns = ["word", "", "exact", "deletion", "infilling"]
    print_table("Text SCM: mean estimate (intervals that cover)", columns, against_the_exact_engine())
    sentiment = textexp.Classifier("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    inference = textexp.Classifier("cross-encoder/nli-MiniLM2-L6-H768")
    columns = ["feature", "label", "PN", "PS", "contexts", "category"]

    originals = pd.concat(map(cfinv.read_table, sorted((cad / "imdb").iterdir()))).drop_duplicates("batch_id")
    pieces = (
        piece.strip() for text in originals["Text"] for piece in re.split(r"(?<=[.!?])\s+|<br />", text)
    )
    sentences = [piece for piece in dict.fromkeys(pieces) if 4 <= len(piece.split()) <= 20]
    print_table(
        f"{len(sentences)} IMDb sentences", columns, findings(sentiment, sentences, ["not", DIRECTORS])
    )

    mnli = textexp.read_nli([mnli_file])
    short = [
        pair for pair in zip(mnli["premise"], mnli["hypothesis"], strict=True) if len("".join(pair)) < 200
    ]
    marked = [
        (first, exclaim(second) if row % 4 == 0 else second) for row, (first, second) in enumerate(short)
    ]
    rows = findings(inference, marked, ["!!", textexp.Overlap()], contexts=60, draws=2)
    print_table(f"{len(marked)} MultiNLI pairs", columns, rows)
    shortest = [pair for pair in marked if len("".join(pair)) < 90]
    options = {"label": "contradiction", "removal": ["."], "contexts": 30, "draws": 1}
    print_table(
        "The same with BART", columns, findings("facebook/bart-large-mnli", shortest, "!!", **options)
    )

    rows = contrasts(sentiment, inference, cad, hans_file)
    print_table("Contrasting labels", ["data", "pairs", "both right", "members right"], rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
