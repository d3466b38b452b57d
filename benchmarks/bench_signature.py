"""The permutation test beside hyppo and our dense path; a million rows; and cfinv audit from the shell."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from hyppo.ksample import MMD

from benchmarks.bench_penalties import keep_freed_memory, median_distance, predictions
from benchmarks.timing import best_seconds, duration, print_table
from estimators.independence.testing import signature_test

ROWS, PEER_ROWS, PERMUTATIONS = 10_000, 1_000, 1_000
MILLION = """
import time, numpy as np, scipy.special, estimators
rng = np.random.default_rng(0)
z, x = np.arange(10**6) % 2, scipy.special.log_softmax(rng.normal(size=(10**6, {classes})), axis=1)
{setup}
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""


def once(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def hyppo_seconds(x, z, bandwidth):
    """Extrapolated: the cost of one more permutation at 1,000 rows, scaled by the square of the rows."""
    a, b = (x[:PEER_ROWS][z[:PEER_ROWS] == level] for level in (0, 1))
    test = MMD(gamma=0.5 / bandwidth**2).test
    with warnings.catch_warnings(action="ignore"):
        few, more = best_seconds(
            *(lambda reps=reps: test(a, b, reps, auto=False) for reps in (2, 22)), budget=0, at_least=2
        )
    return (more - few) / 20 * PERMUTATIONS * (ROWS / PEER_ROWS) ** 2


def permutation_tests():
    x, z = predictions(ROWS, 2)
    median = median_distance(x)
    x, z = x.double().numpy(), z.numpy()
    peer = hyppo_seconds(x, z, median)
    for name, bandwidth in [("10", 10.0), ("median", median)]:

        def test(path="auto", bandwidth=bandwidth):
            return signature_test(x, z, bandwidth=bandwidth, path=path)

        (ours,), (dense, slow) = best_seconds(test, budget=0.3), once(lambda: test("dense"))
        assert test().pvalue == dense.pvalue
        speeds = duration(ours), duration(slow), f"{slow / ours:.0f}x", duration(peer), f"{peer / ours:,.0f}x"
        yield name, *speeds, f"{abs(test().mmd2 - dense.mmd2):.0e}"
    (ours,) = best_seconds(lambda: signature_test(x, z), budget=0.3)
    yield "default (four)", duration(ours), *["not run"] * 5


def in_a_process(*arguments):
    """The output, seconds and peak memory of a Python process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return output, time.perf_counter() - start, f"{usage.ru_maxrss / 2**20:.2f} GB"


def million_rows():
    tensor = "import torch; x = torch.tensor(x, dtype=torch.float32, requires_grad=True)"
    for name, classes, setup, call in [
        ("Penalty and gradient, 2 classes, bandwidth 10", 2, tensor, "estimators.penalty(x, z).backward()"),
        (
            "Penalty and gradient, 3 classes, median",
            3,
            tensor,
            "estimators.penalty(x, z, None, 'median').backward()",
        ),
        ("Default test, 2 classes", 2, "", "estimators.signature_test(x, z)"),
    ]:
        output, _, memory = in_a_process("-c", MILLION.format(classes=classes, setup=setup, call=call))
        yield name, duration(float(output)), memory


def audits():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for n in (1_000, 100_000, 1_000_000):
            path = Path(folder) / f"{n}.csv"
            y, z = rng.integers(2, size=(2, n))
            pd.DataFrame({"p": 1 / (1 + np.exp(2 - 4 * y + 2 * rng.normal(size=n))), "y": y, "z": z}).to_csv(
                path, index=False
            )
            roles = "--prediction", "p", "--z", "z", "--y", "y", "--structure", "anti-causal"
            _, seconds, _ = in_a_process("-m", "cfinv_cli", "audit", path, *roles)
            yield f"{n:,}", duration(seconds)


if __name__ == "__main__":
    # A child's peak memory starts at its parent's, so this comes first.
    print_table("One million rows", ["Work", "Time", "Peak memory of the process"], million_rows())
    print_table("cfinv audit on a CSV file, from start to exit", ["Rows", "Time"], audits())
    keep_freed_memory()
    columns = ["Bandwidth", "Ours", "Our dense path", "Speed-up", "hyppo (extrapolated)", "Speed-up", "Error"]
    print_table(f"{PERMUTATIONS:,} permutations of {ROWS:,} rows", columns, permutation_tests())
