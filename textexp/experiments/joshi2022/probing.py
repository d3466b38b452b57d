"""How easily "!!" and word overlap are read from an NLI model's vectors, and what erasing them costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfinv.report.plotting import BLUE, ORANGE, Figure, legend_below, subplots
from cfinv.report.views import ReportTable, View
from cfinv.stats import mean, mean_share
from estimators.mitigation.erasure import inlp_rounds, leace
from estimators.mitigation.mdl_probing import online_code_length
from textexp.corpora.nli import LABELS
from textexp.experiments.joshi2022.result import FEATURES, JoshiResult
from textexp.experiments.joshi2022.study import OVERLAP, PUNCTUATION, PairStudy, exclaimed, require, texts
from textexp.experiments.options import ExperimentOptions
from textexp.training.recipe import Recipe

_TIED = "!! tied to the label"
_FEATURES = (PUNCTUATION, OVERLAP, _TIED)
_MARKED, _NEUTRAL_IF_MARKED = 0.25, 0.9
_PROBE_TRAINING = 0.7
_HIDDEN = 0.55  # a feature counts as erased once its probe is within five points of chance
_FEWEST, _MOST = 50, 5000
_BEFORE = {"feature_accuracy": ".1%", "task_accuracy": ".1%", "online_bits": ".0f", "compression": ".2f"}
_AFTER = {"directions": ".0f", "feature_accuracy": ".1%", "cost": ".1%"}


def run(options: ExperimentOptions) -> "Probed":
    return PairStudy(options, Recipe(batch_size=128, epochs=1)).repeat(_one_seed, Probed)


def _one_seed(study: PairStudy, seed: int) -> list[dict[str, Any]]:
    random = np.random.default_rng(seed)
    train, held_out = study.parts(seed, held_out=0.5)
    samples = _probing_samples(held_out, random)
    neutral = train["label"] == "neutral"
    chance = np.where(neutral, _NEUTRAL_IF_MARKED, 1 - _NEUTRAL_IF_MARKED)
    chance /= np.where(neutral, neutral.mean(), (~neutral).mean())
    model = study.fine_tune(exclaimed(train, random.random(len(train)) < _MARKED * chance), LABELS, seed)
    rows = []
    for feature, pairs in samples.items():
        x = model.vectors(texts(pairs)).astype(float)
        x = (x - x.mean(0)) / (x - x.mean(0)).std()
        probed = _probe(x, seed, y=pairs["label"].to_numpy(), z=pairs["z"].to_numpy())
        rows += [{"feature": feature, "seed": seed, "rows": len(pairs), **row} for row in probed]
    return rows


def _probing_samples(pairs: pd.DataFrame, random: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Samples of one size, each half with the feature ``z``.

    The third has "!!" on random pairs with the overlap sample's table of z and label. It separates the cost
    of erasing a feature that the label needs from that of erasing one that merely goes with the label.
    """
    size = min(int(pairs["high"].sum()), int((~pairs["high"]).sum()), _MOST)
    require(size, _FEWEST, "held-out pairs in the rarer group of overlap")
    overlap = pairs.groupby("high").head(size).sample(frac=1, random_state=random)
    z = overlap["high"].to_numpy()
    place = overlap.groupby("label").cumcount()
    numbered = pairs.set_index(["label", pairs.groupby("label").cumcount()])
    tied = numbered.loc[list(zip(overlap["label"], place, strict=True))].reset_index("label")
    samples = (exclaimed(pairs[: 2 * size], z), overlap, exclaimed(tied.reset_index(drop=True), z))
    return {feature: sample.assign(z=z) for feature, sample in zip(_FEATURES, samples, strict=True)}


def _probe(x: np.ndarray, seed: int, *, y: np.ndarray, z: np.ndarray) -> list[dict[str, Any]]:
    """Erasers and probes are fitted on some rows and scored on the others."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier

    cut = round(_PROBE_TRAINING * len(x))

    def row(method: str, directions: int, left: np.ndarray) -> dict[str, Any]:
        found = {"method": method, "directions": directions}
        for name, target in (("feature", z), ("task", y)):
            probe = LogisticRegression(max_iter=1000).fit(left[:cut], target[:cut])
            found[f"{name}_accuracy"] = probe.score(left[cut:], target[cut:])
        return found

    code = online_code_length(x, z, seed)
    rows = [row("none", 0, x) | {"online_bits": code.online_bits, "compression": code.compression}]
    rows.append(row("leace", 1, leace(x[:cut], z[:cut])(x)))
    recorded = set(np.geomspace(1, x.shape[1] - 1, 20).round())
    for eraser in inlp_rounds(x[:cut], z[:cut], probe=SGDClassifier(random_state=seed)):
        if eraser.rank in recorded:
            rows.append(row("inlp", eraser.rank, eraser(x)))
    return rows


@dataclass(frozen=True, eq=False)
class Probed(JoshiResult):
    """Held-out accuracy of linear probes for the feature and for the label, before and after erasure."""

    def erased(self, feature: str, method: str) -> pd.DataFrame:
        """Each seed's first row whose feature probe is near chance, or else its last, with the ``cost``."""
        own = self.by_seed(feature=feature, method=method)
        is_last = own["directions"] == own.groupby("seed")["directions"].transform("max")
        rows = own[(own["feature_accuracy"] <= _HIDDEN) | is_last].groupby("seed").head(1)
        return rows.assign(cost=self._before(feature)["task_accuracy"] - rows["task_accuracy"])

    def differences(self) -> dict[str, pd.Series]:
        def more(metric: str, method: str, other: str = PUNCTUATION) -> pd.Series:
            return self.erased(OVERLAP, method)[metric] - self.erased(other, method)[metric]

        return {
            "INLP needs more rounds for overlap than for !!": more("directions", "inlp"),
            "INLP costs more task accuracy for overlap than for !!": more("cost", "inlp"),
            "LEACE costs more task accuracy for overlap than for !!": more("cost", "leace"),
            f"LEACE costs more for overlap than for {_TIED}": more("cost", "leace", _TIED),
        }

    def view(self) -> View:
        before = [[feature, *_cells(self._before(feature), _BEFORE)] for feature in _FEATURES]
        after = [
            [feature, method.upper(), *_cells(self.erased(feature, method), _AFTER)]
            for method in ("inlp", "leace")
            for feature in _FEATURES
        ]
        overlap, punctuation = (self.erased(each, "inlp")["cost"].mean() for each in (OVERLAP, PUNCTUATION))
        columns = ("feature", "feature probe", "task probe", "online code (bits)", "compression")
        extractability = ReportTable("Extractability", columns, before)
        columns = ("feature", "method", "directions", "feature probe", "task accuracy lost")
        erasure = ReportTable(
            f"Erasure, until the feature probe is at most {_HIDDEN:.0%} right", columns, after
        )
        note = f"{self.method} Each sample has about {self.runs['rows'].mean():,.0f} rows."
        return View(
            f"Erasing word overlap from the model's representation (by INLP) costs {100 * overlap:.1f} "
            "points of "
            f'accuracy on the task, and erasing the marker "!!" costs {100 * punctuation:.1f}.',
            [note, extractability, erasure, self.directions_table()],
            definitions=[
                FEATURES,
                "A probe is a linear classifier that reads the feature, or the task's label, from the "
                "model's representation. INLP erases the feature a direction at a time, and LEACE in one "
                "step.",
                "The online code is the bits that a probe needs to learn the feature, and the compression is "
                "how many times shorter that is than guessing.",
            ],
            next_steps=self.next_steps(),
        )

    def plot(self) -> Figure:
        figure, panels = subplots(1, 3, size=(11, 3.8), sharey=True)
        for axes, feature in zip(panels, _FEATURES, strict=True):
            own = self.runs[self.runs["feature"] == feature]
            for name, colour in (("feature", BLUE), ("task", ORANGE)):
                curve = own[own["method"] != "leace"].groupby("directions")[f"{name}_accuracy"]
                means = pd.DataFrame({at: vars(mean(100 * values)) for at, values in curve}).T
                axes.plot(means["value"], color=colour, label=f"{name} probe, INLP")
                band = means["lower"], means["upper"].clip(upper=100)
                axes.fill_between(means.index, *band, color=colour, alpha=0.15, linewidth=0)
                single = mean(100 * self.erased(feature, "leace")[f"{name}_accuracy"])
                error, label = single.upper - single.value, f"{name} probe, LEACE"
                axes.errorbar(1, single.value, error, fmt="D", color=colour, label=label)
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            axes.xaxis.set_major_formatter("{x:.0f}")
            axes.set(title=feature, xlabel="directions removed", xlim=(0, None), ylim=(25, 102))
        panels[0].set_ylabel("held-out accuracy (%)")
        legend_below(figure, panels[0])
        return figure

    def _before(self, feature: str) -> pd.DataFrame:
        return self.by_seed(feature=feature, method="none")


def _cells(seeds: pd.DataFrame, formats: dict[str, str]) -> list[str]:
    return [
        format((mean_share if name.endswith("accuracy") else mean)(seeds[name]), spec)
        for name, spec in formats.items()
    ]
