"""Size, power and interval coverage of the signature tests, on samples from causal models."""

import numpy as np
import pyro.distributions as dist
from scipy.special import expit

import scm
from benchmarks.timing import print_table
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
    samples = [(scores, z > 0, y) for scores, z, y in draw(regression(), lambda units: units["W"], 400)]
    yield (
        "Continuous Y (400 samples)",
        *(rejections(samples, count, continuous="y") for count in (PERMUTATIONS, 0)),
    )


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


if __name__ == "__main__":
    setting = f"samples of {ROWS} rows, {PERMUTATIONS} permutations, level 5%"
    print_table(f"Size: {NULL_SAMPLES:,} {setting}", ["Model", "Permutation", "Asymptotic"], size())
    columns = ["Leak", "Default", "Default, asymptotic", "Median bandwidth", "Bandwidth 10"]
    print_table(f"Power: {OTHER_SAMPLES} {setting}", columns, power())
    columns = ["Shift", "True squared MMD", "Mean estimate", "Coverage"]
    print_table(f"The 95% interval: 500 samples of {ROWS} rows", columns, coverage())
