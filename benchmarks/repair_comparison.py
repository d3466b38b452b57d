"""RepairedClassifier against fairlearn on the same base model, over five splits.

python -m benchmarks.repair_comparison DATA CACHE, where DATA holds tabular/adult.csv.gz,
tabular/acs_income.csv.gz and reviews/womens_clothing_ecommerce.csv.gz. fairlearn's results are kept in CACHE.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

from benchmarks.repair_cases import CASES, base, peers, scored, split, timed_fit
from benchmarks.timing import hardware, print_table
from estimators import RepairedClassifier

SPLITS = range(5)
STRUCTURES = {"parity": "causal-confounded", "odds": "anti-causal"}
TOLERANCES = (0.99, 0.2, 0.15, 0.1, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0)


def cell(runs):
    """Mean accuracy, and the mean gap with its standard error over the splits."""
    table = pd.DataFrame(runs)
    return f"{table['accuracy'].mean():.2f}, {table['gap'].mean():.1f} ± {table['gap'].sem():.1f}"


def seconds(runs):
    return np.mean([run["seconds"] for run in runs])


def accuracy_at(curves, gap):
    """Where the mean test curve first comes down to ``gap``, or else at its smallest gap."""
    curve = pd.concat(map(pd.DataFrame, curves)).groupby(level=0).mean()
    if not (reached := curve["gap"] <= gap).any():
        return "{accuracy:.2f} at {gap:.1f}".format(**curve.loc[curve["gap"].idxmin()])
    ends = curve.iloc[[reached.argmax(), max(reached.argmax() - 1, 0)]]
    return f"{np.interp(gap, ends['gap'], ends['accuracy']):.2f}"


def compared(data, case, cache):
    theirs, ours, curves = [], [], []
    for seed in SPLITS:
        theirs.append(peers(data, case, seed, cache))
        (x, y, z), test = split(data, *case[:2], seed)
        model = RepairedClassifier(base(), STRUCTURES[case[2]])
        took = timed_fit(model, x, y, z=z)
        # The steps of predict, taken apart so that the base model scores the test rows once for all rules.
        scores = model._scorer(test[0])
        groups = model._groups(test[0], scores)
        by_rule = [
            scored(model._path.log_probabilities(rule, scores, groups).argmax(0), test, case[2])
            for rule in range(len(model.tradeoff_.points))
        ]
        ours.append({"seconds": took} | by_rule[model.tradeoff_.chosen])
        curves.append([by_rule[model.with_tolerance(each).tradeoff_.chosen] for each in TOLERANCES])
    plain, reductions, thresholds = ([run[name] for run in theirs] for name in theirs[0])
    same_gap = accuracy_at(curves, np.mean([run["gap"] for run in reductions]))
    times = (
        f"{seconds(ours):.1f} s, {seconds(reductions):.1f} s",
        f"1/{seconds(reductions) / seconds(ours):.1f}",
    )
    return ", ".join(case), cell(plain), cell(ours), cell(reductions), same_gap, *times, cell(thresholds)


def forest(data):
    """A random forest, which is right on nearly all of its training rows."""
    before, after = [], []
    for seed in SPLITS:
        (x, y, z), test = split(data, "Adult", "sex", seed)
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        columns = make_column_transformer(
            (codes, make_column_selector(dtype_include="category")), remainder="passthrough"
        )
        trained = make_pipeline(columns, RandomForestClassifier(30, random_state=0)).fit(x, y)
        model = RepairedClassifier(FrozenEstimator(trained), "anti-causal").fit(x, y, z=z)
        before.append(scored(trained.predict(test[0]), test, "odds"))
        after.append(scored(model.predict(test[0]), test, "odds"))
    return (
        "Adult, sex, a forest frozen after training on the same rows",
        cell(before),
        cell(after),
        "",
    )


def reviews(path):
    """Y is whether a review is of a top, and Z its sentiment. The sample makes them agree in 80% of rows."""
    frame = pd.read_csv(path).dropna(subset="Review Text").drop_duplicates("Review Text").query("Rating != 3")
    frame = frame.assign(y=(frame["Department Name"] == "Tops") * 1, z=(frame["Rating"] > 3) * 1)
    runs = []
    for seed in SPLITS:
        cells = frame.groupby(["y", "z"])
        sample = pd.concat(rows.sample(1000 if y == z else 250, random_state=seed) for (y, z), rows in cells)
        sample = sample.sample(frac=1, random_state=seed)
        (x, y, z), test = (
            (part["Review Text"].to_numpy(object), part["y"].to_numpy(), part["z"].to_numpy())
            for part in (sample[:1700], sample[1700:])
        )
        pipeline = make_pipeline(TfidfVectorizer(max_features=1000), LogisticRegression())
        model = RepairedClassifier(pipeline, "anti-causal").fit(list(x), y, z=z)
        words = model.estimator_[0]
        peer = ExponentiatedGradient(LogisticRegression(), EqualizedOdds())
        peer.fit(words.transform(x).toarray(), y, sensitive_features=z)
        decisions = [each.predict(list(test[0])) for each in (model.estimator_, model)]
        decisions.append(peer.predict(words.transform(test[0]).toarray(), random_state=0))
        runs.append([scored(each, test, "odds") for each in decisions])
    return "Reviews, TF-IDF and logistic regression", *map(cell, zip(*runs, strict=True))


if __name__ == "__main__":
    data, cache = map(Path, sys.argv[1:])
    warnings.simplefilter("ignore", UserWarning)
    print(hardware())
    with threadpool_limits(1):
        columns = ["Case", "Base model", "Repaired", "ExponentiatedGradient", "Repaired, at its gap"]
        columns += ["Time: ours, its", "Ratio", "ThresholdOptimizer (needs Z)"]
        print_table("Accuracy, and gap", columns, (compared(data / "tabular", case, cache) for case in CASES))
        rows = [reviews(data / "reviews" / "womens_clothing_ecommerce.csv.gz")]
        rows.append(forest(data / "tabular"))
        print_table("Other base models, equalised odds", columns[:4], rows)
