"""Size, power and interval coverage of the signature tests, on samples from causal models."""

import numpy as np
import pyro.distributions as dist
from scipy.special import expit, ndtr

import scm
from benchmarks.timing import print_table
from estimators import audit
from estimators.independence.testing import signature_test
from estimators.kernel.penalties import penalty

ROWS, PERMUTATIONS = 300, 199
NULL_SAMPLES, OTHER_SAMPLES = 1000, 200


def anti_causal(association="3/4"):
    return scm.continuous_figure1("anti-causal", selected=True, association=association, dimensions=1)


def regression():
    """A continuous Y causes the input W, and goes with Z through the confounder U."""
    noise = dict.fromkeys(("U", "NY", "NZ", "NW"), dist.Normal(0.0, 1.0))
    return scm.SCM(noise, {"Y": lambda U, NY: U + NY, "Z": lambda U, NZ: U + NZ, "W": lambda Y, NW: Y + NW})


def draw(model, predictor, samples, conditional=True):
    """(scores, z, y) for each sample."""
    units = {name: values.ravel() for name, values in model.sample(samples * ROWS).factual.items()}
    scores, z, y = (np.split(values, samples) for values in (predictor(units), units["Z"], units["Y"]))
    return list(zip(scores, z, y if conditional else [None] * samples, strict=True))


def rejections(samples, permutations=PERMUTATIONS, **options):
    results = (signature_test(*one, permutations, seed, **options) for seed, one in enumerate(samples))
    return f"{np.mean([result.pvalue <= 0.05 for result in results]):.1%}"


def invariant(units):
    return expit(2 * units["W"])


def size():
    causal = scm.continuous_figure1("causal", confounded=True, dimensions=1)
    for name, model, predictor, conditional, options in [
        ("Anti-causal, conditional", anti_causal(), invariant, True, {}),
        ("Causal, marginal", causal, invariant, False, {}),
        ("Ties: predicted labels", anti_causal(), lambda units: units["W"] > 0, True, {}),
        ("Rare cells, of about 6 rows", anti_causal("24/25"), invariant, True, {}),
        ("Rare cells and ties", anti_causal("24/25"), lambda units: units["W"] > 0, True, {}),
        ("Constant predictions", anti_causal(), lambda units: 0 * units["W"], True, {}),
        ("Continuous Z", regression(), lambda units: units["NW"], False, {"continuous": "z"}),
    ]:
        samples = draw(model, predictor, NULL_SAMPLES, conditional)
        yield name, rejections(samples, **options), rejections(samples, 0, **options)
    for name, noise in [("Continuous Y", 1), ("Continuous Y, predicted closely", 0.1)]:
        drawn = draw(regression(), lambda units, noise=noise: units["Y"] + noise * units["NW"], 400)
        samples = [(scores, z > 0, y) for scores, z, y in drawn]
        yield f"{name} (400 samples)", *(rejections(samples, n, continuous="y") for n in (PERMUTATIONS, 0))


def power():
    def noise(units):
        return units["NW"]

    for name, predictor in [
        ("Z shifts the logit", lambda units: expit(units["W"] + 0.5 * units["Z"])),
        ("Z scales the noise; equal means", lambda units: noise(units) * (1 + 0.6 * units["Z"])),
        (
            "Z splits the noise in two; equal means and variances",
            lambda units: np.where(
                units["Z"], 0.9 * np.sign(noise(units)) + 0.436 * units["NA"], noise(units)
            ),
        ),
    ]:
        samples = draw(anti_causal(), predictor, OTHER_SAMPLES)
        fixed = (rejections(samples, bandwidth=bandwidth) for bandwidth in ("median", 10.0))
        yield name, rejections(samples), rejections(samples, 0), *fixed


def coverage():
    """The closed form is for unit normals ``shift`` apart, at bandwidth 1, in each of two labels."""
    for shift in (0, 0.25, 0.5, 1, 2):
        truth = 4 / np.sqrt(3) * (1 - np.exp(-(shift**2) / 6))
        samples = draw(anti_causal(), lambda units, shift=shift: units["W"] + shift * units["Z"], 500)
        intervals = np.array([signature_test(*one, 0, bandwidth=1.0).interval for one in samples])
        mean = np.mean([penalty(*one, 1.0, unbiased=True) for one in samples])
        yield (
            shift,
            f"{truth:.4f}",
            f"{mean:.4f}",
            f"{((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean():.1%}",
        )


def many_rows():
    """Above 1,536 rows of a label, blocks of rows are permuted. The asymptotic test uses no blocks."""
    for name, sizes in [
        ("2 groups", [2500] * 2),
        ("50 groups", [100] * 50),
        ("4,950, 40 and 10 rows", [4950, 40, 10]),
    ]:
        rng, z = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
        leak = (z == 1) * (3 if len(sizes) < 50 else 6) * np.sqrt(1 / sizes[1] + 1 / (len(z) - sizes[1]))
        null = [(expit(rng.normal(size=len(z))), z, None) for _ in range(NULL_SAMPLES)]
        leaking = [(expit(rng.normal(size=len(z)) + leak), z, None) for _ in range(OTHER_SAMPLES)]
        yield name, rejections(null), rejections(leaking), rejections(leaking, 0)


def survey(design, rng, shift):
    """A table whose scores x are unit normal, plus ``shift`` where z is 1."""
    count = {"20 sites": 20, "Templates": 100, "Independent rows": 600, "Weights": 1200}.get(design, 200)
    sizes = {"20 sites": rng.integers(20, 80, count), "Templates": 4, "Independent rows": 1, "Weights": 1}
    c = np.repeat(range(count), sizes.get(design, rng.integers(1, 8, count)))
    z = {
        "Templates": np.arange(len(c)) % 2,
        "20 sites": rng.random(len(c)) < rng.uniform(0.1, 0.9, count)[c],
        "People; 12 in one group": c < 12,
    }.get(design, c % 2)
    x, other = 0.8 * rng.normal(size=(2, count))[:, c] + 0.6 * rng.normal(size=(2, len(c)))
    old = 0.95 * x + np.sqrt(1 - 0.95**2) * other
    table = {"x": x + shift * z, "old": old + shift / 2 * z, "z": z * 1, "c": c}
    table["y"] = 0.6 * x + 0.8 * other > 0
    if "eights" not in design:
        return table, {"cluster": "c"}
    chance = np.where((table["x"] > 0) & (z == 1), 1, np.where(z, 0.25, 0.5))
    kept = rng.random(len(c)) < chance
    table = {name: values[kept] for name, values in (table | {"w": 1 / chance}).items()}
    return table, {"cluster": "c", "weight": "w"}


DESIGNS = (
    "Independent rows",
    "People",
    "People; 12 in one group",
    "Templates",
    "20 sites",
    "Weights",
    "People and weights",
)


def designed_size():
    for design in DESIGNS[1:]:
        rng, rates = np.random.default_rng(0), []
        for form, shift, samples in [
            (expit, 0, NULL_SAMPLES),
            (lambda x: x > 1.645, 0, NULL_SAMPLES),
            (expit, 0.3, OTHER_SAMPLES),
        ]:
            found = []
            for seed in range(samples):
                table, _ = survey(design, rng, shift)
                rows = form(table["x"]), table["z"], None
                aware = signature_test(*rows, PERMUTATIONS, seed, clusters=table["c"], weights=table.get("w"))
                found.append([aware.pvalue, signature_test(*rows, 0).pvalue if not rates else 1])
            rates.append((np.array(found) <= 0.05).mean(0))
        yield design, *(f"{rate:.1%}" for rate in (rates[0][1], *(each[0] for each in rates)))


def designed_coverage():
    """The last two figures are the gate's verdicts when its limit is the true gap."""
    shift, threshold = 0.5, 0.25
    gap, old = (ndtr(each - threshold) - ndtr(-threshold) for each in (shift, shift / 2))
    effect = 2 / np.sqrt(3) * (1 - np.exp(-(shift**2) / 6))
    area = 0.5 + 2 / np.pi * np.arcsin(
        0.6 / np.sqrt(2)
    )  # of a normal score whose correlation with Y's is 0.6
    options = {"structure": "causal-confounded", "threshold": threshold, "positive": 1, "bandwidth": 1.0}
    for design in DESIGNS:
        rng, found = np.random.default_rng(0), []
        for _ in range(500):
            table, roles = survey(design, rng, shift)
            one = audit(table, "x", "z", "y", baseline="old", permutations=19, **options, **roles)
            truths = [
                (one.gap, gap),
                (one.baseline.gap_change, gap - old),
                (one.rates[1].auc, area),
                (one.effect, effect),
            ]
            covered = [not (each.lower > truth or each.upper < truth) for each, truth in truths]
            found.append([*covered, one.gap.upper < gap, one.gap.lower > gap])
        yield design, *(f"{rate:.1%}" for rate in np.mean(found, axis=0))


if __name__ == "__main__":
    setting = f"samples of {ROWS} rows, {PERMUTATIONS} permutations, level 5%"
    print_table(f"Size: {NULL_SAMPLES:,} {setting}", ["Model", "Permutation", "Asymptotic"], size())
    columns = ["Leak", "Default", "Default, asymptotic", "Median bandwidth", "Bandwidth 10"]
    print_table(f"Power: {OTHER_SAMPLES} {setting}", columns, power())
    columns = ["Shift", "True squared MMD", "Mean estimate", "Coverage"]
    print_table(f"The 95% interval: 500 samples of {ROWS} rows", columns, coverage())
    print_table("5,000 rows", ["Groups", "Size", "Power", "Power, asymptotic"], many_rows())
    columns = ["Rows", "Size, ignoring that", "Size", "Size, rare decisions", "Power"]
    print_table("Weights and clusters", columns, designed_size())
    columns = ["Rows", "Gap", "Change in the gap", "AUC", "Effect size", "Passed", "Failed"]
    print_table("Coverage in 500 samples, and verdicts at the true gap", columns, designed_coverage())
