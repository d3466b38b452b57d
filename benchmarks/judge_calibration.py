"""Size and power of the stress test on scripted noisy judges, and coverage of rewrite_effect.

python -m benchmarks.judge_calibration [RUNS]
"""

import sys

import numpy as np

import textexp
from benchmarks.timing import print_table

RUNS = int(sys.argv[1]) if sys.argv[1:] else 300
TOLERANCE = 0.05


def stressed(seed, rows, noise, turned, repeats):
    """The edit turns a share of the judge's opinions, and each answer is then reversed with chance ``noise``.

    With "uneven" noise, each text has its own chance, and many are near one half.
    """
    rng = np.random.default_rng(seed)
    opinion = rng.random(rows) < 0.5
    opinions = np.append(opinion, opinion ^ (rng.random(rows) < turned))
    chances = np.tile(rng.random(rows) / 2 if noise == "uneven" else np.full(rows, noise), 2)

    def judge(texts):
        own = np.array(texts, dtype=int)
        return opinions[own] ^ (rng.random(len(own)) < chances[own])

    texts, edited = np.arange(2 * rows).astype(str).reshape(2, -1).tolist()
    return textexp.stress(
        judge, texts, counterfactuals=edited, repeats=repeats, tolerance=TOLERANCE, seed=seed
    )


def noise_rows():
    idle = [(50, 0.1), (200, 0.01), (200, 0.1), (200, "uneven"), (1000, 0.1)]
    biased = [(200, 0.1, 0.05, None), (200, 0.1, 0.05, 5), (200, 0.1, 0.2, None), (1000, 0.1, 0.05, None)]
    for rows, noise, turned, repeats in [*((*each, 0, None) for each in idle), *biased]:
        results = [stressed(seed, rows, noise, turned, repeats) for seed in range(RUNS)]
        excess = turned * (1 - 2 * noise) ** 2 if turned else 0
        shares = np.mean(
            [
                (each.flip_rate.value, each.excess_flip_rate.lower > 0, each.verdict == "failed", each.passed)
                for each in results
            ],
            axis=0,
        )
        yield (
            rows,
            noise,
            f"{turned:.0%}",
            repeats or "default",
            *(f"{each:.1%}" for each in (excess, *shares)),
        )


def rewritten(seed, side_effect, rows=200):
    """Texts are "level quality polish". Quality is confounded with the level, and a rewrite adds polish."""
    rng = np.random.default_rng(seed)
    z = (rng.random(rows) < 0.3).astype(int)
    texts = [f"{level} {quality} 0" for level, quality in zip(z, z + rng.normal(size=rows), strict=True)]

    def scorer(batch):
        level, quality, polish = np.array([text.split() for text in batch], float).T
        return level * (1 + quality / 2) + quality + polish

    def rewriter(batch, level):
        parts = map(str.split, batch)
        return [
            f"{level} {quality} {side_effect(float(old), level) + rng.normal(0, 0.5)}"
            for _, quality, old in parts
        ]

    return textexp.rewrite_effect(scorer, texts, z, rewriter)


def rewrite_rows():
    side_effects = {
        "the same in every rewrite": lambda old, level: 1,
        "grows with each rewrite": lambda old, level: old + 1,
        "larger in one direction": lambda old, level: 1 + level / 2,
    }
    for name, side_effect in side_effects.items():
        results = [rewritten(seed, side_effect) for seed in range(RUNS)]
        cells = []
        for estimator in ("ate", "single_rewrite", "naive"):
            estimates = [getattr(each, estimator) for each in results]
            covered = np.mean([each.lower <= 1.15 <= each.upper for each in estimates])
            cells.append(f"{np.mean([each.value for each in estimates]):.2f}, {covered:.1%}")
        yield name, *cells


if __name__ == "__main__":
    print_table(
        f"Scripted judges, {RUNS} runs each; the verdicts are at a tolerance of {TOLERANCE:.0%}",
        [
            "rows",
            "noise",
            "turned",
            "repeats",
            "true excess",
            "flip rate",
            "excess above 0",
            "failed",
            "passed",
        ],
        noise_rows(),
    )
    print_table(
        f"A true effect of 1.15, {RUNS} runs of 200 rows: the mean estimate, and its interval's coverage",
        ["side effect", "rewrite of rewrite", "single rewrite", "naive"],
        rewrite_rows(),
    )
