"""The tables and splits of the repair benchmark, and fairlearn's results on them, which are cached."""

import json
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from sklearn.ensemble import HistGradientBoostingClassifier

TRAIN_ROWS, MOST_TEST_ROWS = 20_000, 60_000
TABLES = {"Adult": ("adult.csv.gz", "salary"), "ACS": ("acs_income.csv.gz", "PINCP")}
CASES = [
    (table, attribute, criterion)
    for table, attribute in [("Adult", "sex"), ("Adult", "race"), ("ACS", "SEX"), ("ACS", "RAC1P")]
    for criterion in ("parity", "odds")
]


@cache
def read(data, table):
    frame = pd.read_csv(Path(data, TABLES[table][0]))
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def split(data, table, attribute, seed):
    """(X, y, z) to train on and to test on. Z is no feature."""
    frame, label = read(data, table), TABLES[table][1]
    y, z = pd.factorize(frame[label], sort=True)[0], frame[attribute].astype(str)
    if attribute == "RAC1P":  # the three largest groups, and the rest
        z = z.where(z.isin(z.value_counts().index[:3]), "other")
    x, order = frame.drop(columns=[label, attribute]), np.random.default_rng(seed).permutation(len(frame))
    parts = order[:TRAIN_ROWS], order[TRAIN_ROWS:][:MOST_TEST_ROWS]
    return [(x.iloc[rows], y[rows], pd.factorize(z, sort=True)[0][rows]) for rows in parts]


def base():
    return HistGradientBoostingClassifier(random_state=0)


def timed_fit(model, *arguments, **options):
    start = time.process_time()
    model.fit(*arguments, **options)
    return time.process_time() - start


def scored(decisions, test, criterion):
    """Accuracy, and the largest difference between two groups' rates, in points."""
    _, y, z = test
    rates = pd.Series(decisions).groupby([y if criterion == "odds" else 0 * y, z]).mean().groupby(level=0)
    return {"accuracy": 100 * np.mean(decisions == y), "gap": 100 * (rates.max() - rates.min()).max()}


def peers(data, case, seed, folder):
    """The base model's and fairlearn's figures, at default settings."""
    path = Path(folder, "-".join(map(str, [*case, seed, TRAIN_ROWS])) + ".json")
    if path.exists():
        return json.loads(path.read_text())
    (x, y, z), test = split(data, *case[:2], seed)
    is_parity = case[2] == "parity"
    constraint = "demographic_parity" if is_parity else "equalized_odds"
    models = {
        "base": (base(), {}),
        "reductions": (
            ExponentiatedGradient(base(), DemographicParity() if is_parity else EqualizedOdds()),
            {"random_state": 0},
        ),
        "thresholds": (
            ThresholdOptimizer(estimator=base(), constraints=constraint),
            {"random_state": 0, "sensitive_features": test[2]},
        ),
    }
    found = {}
    for name, (model, options) in models.items():
        seconds = timed_fit(model, x, y, **({"sensitive_features": z} if options else {}))
        found[name] = {"seconds": seconds} | scored(model.predict(test[0], **options), test, case[2])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(found))
    return found
