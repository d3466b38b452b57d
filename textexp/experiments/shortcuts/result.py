"""The benchmark's table: each method on each task, beside what the default chose."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfinv.report.phrases import tool
from cfinv.report.plotting import BLUE, Figure, draw_shares, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import mean_share
from estimators.sweeps.runs import ERM

DEFAULT = "default"
_DEFINITIONS = (
    "Each task has a shortcut: an attribute Z that goes with the label in training. The default is the "
    'setting that training picks by itself, and "none" is unpenalised training.',
    "Flips are the share of test rows whose predicted label changes when Z is edited, so fewer are better.",
    "The worst group is the lowest accuracy in any combination of the label and Z. The worst domain is the "
    "lowest in any test set where they go together differently.",
)
_HEADINGS = {
    "flip_rate": "flips",
    "worst_group_accuracy": "worst group",
    "worst_domain_accuracy": "worst domain",
}


@dataclass(frozen=True, eq=False)
class ShortcutBenchmark(Result):
    """The test metrics of every method on every task.

    Attributes:
        title: The corpora and the model.
        settings: The recipe, the sizes and the seeds.
        runs: A row for each task, seed and setting. ``chosen`` marks the one that the default chose, and
            ``metric`` names the column that the task is judged by.
        notes: Remarks for the report.
    """

    title: str
    settings: Mapping[str, Any]
    runs: pd.DataFrame
    notes: Sequence[str] = ()

    basis = Basis.ESTIMATED

    def to_frame(self) -> pd.DataFrame:
        return self.runs.copy()

    def summary(self) -> pd.DataFrame:
        """A row for each task and setting, the default's choice among them, with estimates over the seeds.

        ``score`` is the task's own metric. ``accuracy`` is that where Y is independent of Z, if the task has
        such a domain, and otherwise that of the training domain.
        """
        runs = self.runs
        names = [f"{m} {s:g}" if s else m for m, s in zip(runs["method"], runs["strength"], strict=True)]
        named = pd.concat([runs.assign(setting=names), runs[runs["chosen"]].assign(setting=DEFAULT)])
        rows = []
        for (task, setting), own in named.groupby(["task", "setting"], sort=False):
            metric = own["metric"].iloc[0]
            accuracy = own["independent_accuracy"].astype(float).fillna(own["accuracy"])
            estimates = {"score": mean_share(own[metric].astype(float)), "accuracy": mean_share(accuracy)}
            rows.append({"task": task, "setting": setting, "metric": metric, **estimates})
        return pd.DataFrame(rows)

    def view(self) -> View:
        summary, tables = self.summary(), []
        for is_stress, own in summary.groupby(summary["metric"] == "flip_rate", sort=False):
            cells = [f"{100 * r.score.value:.1f} ({100 * r.accuracy.value:.1f})" for r in own.itertuples()]
            grid = own.assign(cell=cells).pivot_table("cell", "setting", "task", "first", sort=False)
            grid = grid.loc[
                sorted(grid.index, key=lambda name: (name == DEFAULT, name != ERM, name.split()[0]))
            ]
            title = "Flips" if is_stress else "The worst group or domain"
            rows = grid.fillna("").reset_index().to_numpy().tolist()
            tables.append(ReportTable(f"{title} in percent (accuracy in brackets)", ["setting", *grid], rows))
        chosen = self.runs[self.runs["chosen"]].groupby("task", sort=False)["method"].agg(", ".join)
        choices = ReportTable("The default's choice at each seed", ["task", "methods"], list(chosen.items()))
        seeds = self.runs["seed"].nunique()
        spread = f"Means over {seeds} seeds, each with its own split." if seeds > 1 else "One seed."
        return View(
            self._headline(summary),
            [f"{self.title}. {spread}", *tables, choices, *self.notes],
            definitions=_DEFINITIONS,
            next_steps=[
                f"Find the task that is most like yours, and try its best methods with {tool('train')}."
            ],
        )

    def _headline(self, summary: pd.DataFrame) -> str:
        ranges = []
        for is_stress, own in summary.groupby(summary["metric"] == "flip_rate", sort=False):
            ours, plain = (
                [each.value for each in own.loc[own["setting"] == name, "score"]] for name in (DEFAULT, ERM)
            )
            if ours:
                spans = (
                    " to ".join(dict.fromkeys(f"{end(each):.1%}" for end in (min, max)))
                    for each in (ours, plain)
                )
                what = (
                    "On the tasks judged by flips, editing Z flips {} of the default's labels"
                    if is_stress
                    else "On the tasks judged by the worst group or domain, the default's accuracy is {}"
                )
                ranges.append(f"{what}, against {{}} for ordinary training.".format(*spans))
        if not ranges:
            return "No model is chosen: every setting collapsed to one label."
        return " ".join(ranges)

    def plot(self) -> Figure:
        """Each task's own metric by setting, with 95% intervals over the seeds."""
        tasks = list(self.summary().groupby("task", sort=False))
        across = min(len(tasks), 3)
        down = math.ceil(len(tasks) / across)
        figure, panels = subplots(down, across, (4.6 * across, 2.8 * down), squeeze=False)
        for axes, (task, own) in zip(panels.flat, tasks, strict=False):
            title = f"{task}: {_HEADINGS[own['metric'].iloc[0]]}"
            draw_shares(axes, own["setting"].tolist(), own["score"].tolist(), title, BLUE)
        for axes in panels.flat[len(tasks) :]:
            axes.remove()
        return figure
