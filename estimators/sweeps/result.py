"""The result of a sweep: one tidy table, the choice made on validation data, and their plots."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import pandas as pd

from cfinv import stats
from cfinv.errors import CfinvError, option
from cfinv.report.phrases import counted, tool
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from cfinv.structure import Structure
from estimators.cells import cell_totals
from estimators.sweeps.choice import choose, clearly_worse, estimates_set_aside, named_rule
from estimators.sweeps.metrics import ROWS_FOR_POWER, SENSITIVITIES, Evaluation, has_power
from estimators.sweeps.runs import ERM, ESTIMATED_PAIRING, Run, Trained, setting_name
from estimators.sweeps.shifts import REPLICATES

METRIC_NAMES = {
    "accuracy": "accuracy",
    "worst_group_accuracy": "worst group",
    "worst_domain_accuracy": "worst domain",
    "worst_case_accuracy": "worst case",
    "flip_rate": "flips",
    "mean_probability_change": "prob. change",
}
_IN_WORDS = {
    "worst_group_accuracy": "In the worst group its accuracy is {}",
    "worst_case_accuracy": "In the worst case its accuracy is {}",
    "flip_rate": "Editing Z flips its label on {} of the rows",
}
_FIGURES = {
    "stress": "How much editing Z changes each setting's answers",
    "domains": "Accuracy when the link between Y and Z changes",
    "groups": "Accuracy in the worst group",
    "other-shifts": "Accuracy under shifts that invariance does not guard against",
}
_MARKS = {
    "nearest": '"Nearest" marks the chosen setting, which depends least on Z but fails that test.',
    "less accurate": '"Less accurate" marks a setting that was dropped because, on the validation rows, it '
    "was clearly less accurate once the link between Y and Z changes. The test rows may disagree.",
    "method's best": '"Method\'s best" marks the strength that the rule prefers within another method.',
}
_METHODS = {
    ERM: "is ordinary, unpenalised training",
    "marginal": "penalises any dependence of the predictions on Z",
    "conditional": "penalises dependence on Z within each label",
    "reweighting": "weights the rows so that Y and Z are independent",
    "subsampling": "drops rows until Y and Z are independent",
    "group-dro": "gives more weight to the group that does worst",
    "pairing": "penalises the difference between a row and its counterfactual",
    ESTIMATED_PAIRING: "pairs each row with a counterfactual that it estimates from the data",
}
WORST_SELECTION = (
    "The worst case is the lowest accuracy that selecting rows by Y and Z can bring about while the labels "
    "keep their shares"
)
_BY_DOMAIN = ("accuracy_by_domain", "accuracy_by_other_shift")


@dataclass(frozen=True, kw_only=True, eq=False)
class Sweep(Result):
    """A hyperparameter sweep over methods x strengths x seeds, with the choice made on validation data.

    Attributes:
        runs: Each run's test metrics, which no choice has seen.
        validation: Each run's validation metrics.
        structure: The causal structure, or None if the graph implies no signature.
        rule: The selection criterion.
        chosen: The best run, or None if every setting collapsed.
        chosen_strengths: The best strength within each method.
        references: The test metrics of known rules or models, by name.
        training_gamma: P(Y = Z) in training, which plots mark on the axis of domains.
        title: What the sweep is of.
        notes: Remarks for the report.
        smallest_group: The test rows of the rarest combination of Y and Z, if those are a sample.
        estimates_set_aside: The rule found that the estimated counterfactuals may lose what the label needs.
    """

    runs: pd.DataFrame
    validation: pd.DataFrame
    structure: Structure | None
    rule: str
    chosen: Run | None
    chosen_strengths: Mapping[str, float | None]
    references: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    training_gamma: float | None = None
    title: str = ""
    notes: Sequence[str] = ()
    smallest_group: int | None = None
    estimates_set_aside: bool = False

    @classmethod
    def collect(
        cls,
        trained: Iterable[Trained],
        evaluation: Evaluation,
        structure: Structure | str | None,
        rule: str = "signature",
        **fields: Any,
    ) -> Self:
        """Scores finished runs, and chooses among them.

        Args:
            trained: The runs, in any order.
            evaluation: What to score them on.
            structure: The causal structure, whose signature the runs are tested for.
            rule: "signature", "worst-group" or "balanced".
            **fields: Further attributes of the result.

        Returns:
            The sweep.
        """
        structure = None if structure is None else Structure(structure)
        named_rule(rule)
        test, validation = {}, {}
        for finished in trained:
            run, predictions = finished.run, finished.predictions
            if run in test:
                raise CfinvError(f"the run {run.key} was given twice")
            setting = dataclasses.asdict(run)
            validation[run] = setting | evaluation.validation.validation_metrics(predictions, structure)
            test[run] = setting | evaluation.test_metrics(predictions)
            test[run]["collapsed"] = validation[run]["collapsed"]
            test[run] |= {"train_rows": finished.train_rows, "train_seconds": finished.train_seconds}
        if not test:
            raise CfinvError("the sweep has no finished run")
        first = {ERM: 0, "marginal": 1, "conditional": 2}
        order = sorted(test, key=lambda run: (first.get(run.method, 3), *dataclasses.astuple(run)))
        held_out = pd.DataFrame([validation[run] for run in order])
        by_method = {str(name): choose(rows, rule) for name, rows in held_out.groupby("method", sort=False)}
        is_powerful = has_power(structure, y=evaluation.validation.y, z=evaluation.validation.z)
        groups = cell_totals(y=evaluation.test.y, z=evaluation.test.z)
        return cls(
            runs=pd.DataFrame([test[run] for run in order]),
            validation=held_out.drop(columns=REPLICATES).assign(clearly_worse=clearly_worse(held_out)),
            structure=structure,
            rule=rule,
            chosen=choose(held_out, rule, is_powerful),
            chosen_strengths={name: run.strength if run else None for name, run in by_method.items()},
            smallest_group=None
            if evaluation.test.exact or not groups.any()
            else int(groups[groups > 0].min()),
            estimates_set_aside=rule == "signature" and estimates_set_aside(held_out),
            **fields,
        )

    basis = Basis.ESTIMATED
    _unshown: ClassVar[tuple[str, ...]] = ()

    def to_frame(self) -> pd.DataFrame:
        """The table of runs."""
        return self.runs.copy()

    def summary(self) -> pd.DataFrame:
        """A row for each method and strength, whose metrics are ``Estimate``s over the seeds.

        The intervals are Student's t at 95%. They cover what the seed varies, and not the test sample.
        """
        rows = []
        for (method, strength), runs in self.runs.groupby(["method", "strength"], sort=False):
            row = {"method": method, "strength": strength, "collapsed": bool(runs["collapsed"].any())}
            row["chosen"] = self.chosen_strengths[method] == strength
            row |= {metric: stats.mean_share(runs[metric]) for metric in METRIC_NAMES}
            row |= {metric: stats.mean(runs[metric]) for metric in ("mmd2_marginal", "mmd2_conditional")}
            for metric in _BY_DOMAIN:
                names = runs[metric].iloc[0]
                row[metric] = {name: stats.mean_share([run[name] for run in runs[metric]]) for name in names}
            rows.append(row)
        return pd.DataFrame(rows)

    def view(self) -> View:
        summary = self.summary()
        shown = [metric for metric in METRIC_NAMES if self._has(metric) and metric not in self._unshown]
        rows = [
            [row["method"], f"{row['strength']:g}" if row["strength"] else ""]
            + [_percent(row[metric]) for metric in shown]
            + [self._mark(row)]
            for row in summary.to_dict("records")
        ]
        for name, metrics in self.references.items():
            rows.append([name, "", *(_percent(metrics[metric]) for metric in shown), ""])
        seeds = self.runs["seed"].nunique()
        spread = f"mean of {seeds} seeds, with a 95% interval where they differ" if seeds > 1 else "one seed"
        columns = ["method", "strength", *(METRIC_NAMES[metric] for metric in shown), ""]
        sections: list[str | ReportTable] = [self.title] if self.title else []
        sections.append(ReportTable(f"Test metrics in percent, {spread}", columns, rows))
        if self.runs["accuracy_by_other_shift"].iloc[0]:
            sections += [self._other_shifts(summary), *self._other_shifts_remarks()]
        return View(
            self._headline(),
            [*sections, *self._remarks()],
            definitions=self._definitions(),
            next_steps=self._next_steps(),
        )

    def plot(self) -> Figure:
        """The main panel of each of ``named_figures``."""
        panels = [("domain", "accuracy_by_domain")] if self._has("worst_domain_accuracy") else []
        panels += [("accuracy", "flip_rate")] if self._has("flip_rate") else []
        return self._figure([*panels, ("accuracy", "worst_group_accuracy")])

    def named_figures(self) -> dict[str, Figure]:
        """The analogues of Veitch et al.'s Figures 2 and 3 ("stress"), 5 ("domains") and 6 ("groups").

        Those that the evaluation has no data for are left out.
        """
        panels = {}
        if self._has("flip_rate"):
            mmd2 = f"mmd2_{self.structure.signature if self.structure else 'conditional'}"
            panels["stress"] = [(mmd2, "mean_probability_change"), ("accuracy", "flip_rate")]
        if self._has("worst_domain_accuracy"):
            panels["domains"] = [("domain", "accuracy_by_domain"), ("accuracy", "worst_case_accuracy")]
        panels["groups"] = [(x, "worst_group_accuracy") for x in ("strength", "accuracy")]
        if self.runs["accuracy_by_other_shift"].iloc[0]:
            panels["other-shifts"] = [("domain", "accuracy_by_other_shift")]
        figures = {name: self._figure(drawn) for name, drawn in panels.items()}
        for name, figure in figures.items():
            figure.set_label(_FIGURES[name])
        return figures

    def figures(self) -> list[Figure]:
        return [self.plot(), *self.named_figures().values()]

    def _figure(self, panels: Sequence[tuple[str, str]]) -> Figure:
        from estimators.sweeps.plots import Chart

        return Chart(self).figure(panels)

    @property
    def _has_tiny_group(self) -> bool:
        return self.smallest_group is not None and self.smallest_group < ROWS_FOR_POWER

    def _has(self, metric: str) -> bool:
        return bool(self.runs[metric].notna().any())

    def _validated(self, method: str, strength: float, metric: str = "signature_holds") -> pd.Series:
        held = self.validation
        return held.loc[(held["method"] == method) & (held["strength"] == strength), metric]

    def _mark(self, row: Mapping[Any, Any]) -> str:
        if row["collapsed"]:
            return "collapsed"
        setting = (row["method"], row["strength"])
        if self.chosen and setting == (self.chosen.method, self.chosen.strength):
            return "nearest" if self._only_nearest(*setting) else "chosen"
        if self.rule == "signature" and self._validated(*setting, "clearly_worse").any():
            return "less accurate"
        if self.estimates_set_aside and row["method"] == ESTIMATED_PAIRING:
            return "set aside"
        return "method's best" if row["chosen"] and row["strength"] and self._has_grid(row["method"]) else ""

    def _has_grid(self, method: str) -> bool:
        return self.runs.loc[self.runs["method"] == method, "strength"].nunique() > 1

    def _only_nearest(self, method: str, strength: float) -> bool:
        has_pairs = not (SENSITIVITIES.keys().isdisjoint(self.validation) or self.estimates_set_aside)
        by_signature = self.rule == "signature" and method != ERM and not has_pairs
        return by_signature and self._validated(method, strength).mean() < 0.5

    def _headline(self) -> str:
        if self.chosen is None:
            return "No model is chosen: every setting collapsed to one label."
        method, strength = self.chosen.method, self.chosen.strength
        choice = f"The validation data chose {setting_in_words(method, strength)}"
        if method == ERM and len(self.chosen_strengths) > 1:
            choice += ", since nothing improved on it without a clear loss of accuracy"
        elif self.rule == "signature" and len(self.chosen_strengths) > 1:
            choice += ", as the model that depends least on Z among those that stay accurate"
        return f"{choice}. {self._comparison(method, strength)}"

    def _comparison(self, method: str, strength: float) -> str:
        """Sentences on how one setting does on test data, against ordinary training."""
        settings = self.summary().set_index(["method", "strength"])
        own = settings.loc[(method, strength)]
        plain = settings.loc[(ERM, 0)] if method != ERM and (ERM, 0) in settings.index else None
        accuracy = f"On test data its accuracy is {own['accuracy'].value:.1%}"
        if plain is not None:
            lost = round(100 * (plain["accuracy"].value - own["accuracy"].value), 1)
            accuracy += f", against {plain['accuracy'].value:.1%} for ordinary training"
            accuracy += f", so it costs {lost} points" * bool(lost > 0)
        worst = "worst_case_accuracy" if self._has("worst_domain_accuracy") else "worst_group_accuracy"
        sentences = [accuracy] + [
            _IN_WORDS[metric].format(f"{own[metric].value:.1%}")
            + ("" if plain is None else f", against {plain[metric].value:.1%}")
            for metric in (worst, "flip_rate")
            if self._has(metric) and not (metric == worst and self._has_tiny_group)
        ]
        if method != ERM and plain is None:
            sentences.append("Its cost is unknown, since no unpenalised model was trained")
        if self._only_nearest(method, strength):
            # The test sees the probabilities, which can move with Z and never cross the threshold.
            left = "The probabilities behind its labels still depend on Z, as a test on validation data shows"
            if self._has("flip_rate"):
                moved = 100 * own["mean_probability_change"].value
                left += f": the edit moves them by {moved:.1f} points on average"
            sentences.append(left)
        return " ".join(f"{sentence}." for sentence in sentences)

    def _other_shifts_remarks(self) -> list[str]:
        return []

    def _other_shifts(self, summary: pd.DataFrame) -> ReportTable:
        metric = "accuracy_by_other_shift"
        chosen = summary[summary["chosen"]]
        by_method = dict(zip(chosen["method"], chosen[metric], strict=True))
        by_method |= {name: metrics[metric] for name, metrics in self.references.items()}
        rows = [[name, *map(_percent, by_shift.values())] for name, by_shift in by_method.items()]
        title = "Accuracy under shifts outside the guarantee, at the chosen strengths"
        return ReportTable(title, ["method", *self.runs[metric].iloc[0]], rows)

    def _worst_case_remark(self) -> str:
        remark = WORST_SELECTION
        remark += ", or in any test domain" * self._has("worst_domain_accuracy")
        if self.structure is Structure.CAUSAL_CONFOUNDED:
            remark += ". The confounder is not observed, so selection stands in for moving it"
        return f"{remark}."

    def _definitions(self) -> list[str]:
        methods = [f'"{name}" {does}' for name, does in _METHODS.items() if name in self.chosen_strengths]
        meanings = [
            "Y is the label, and Z is the attribute that predictions should ignore."
            + f" Of the methods, {'; '.join(methods)}." * bool(methods)
            + " A strength is the weight of a method's penalty." * bool(self.runs["strength"].any()),
            'A group is one combination of Y and Z, and "worst group" is the lowest accuracy in any.',
        ]
        if self._has_tiny_group:
            rows = counted(self.smallest_group or 0, "test row")
            meanings[-1] += f" The rarest has only {rows}, so that figure and the worst case are rough."
        if self._has("worst_domain_accuracy"):
            worst = ', and "worst domain" is the lowest accuracy in any' * (
                "worst_domain_accuracy" not in self._unshown
            )
            meanings.append(f"A domain is a test set with another association of Y and Z{worst}.")
        meanings.append(self._worst_case_remark())
        if self._has("flip_rate"):
            meanings.append(
                '"Flips" is the share of all test rows whose predicted label changes when Z is edited, and '
                '"prob. change" is how far their probabilities move. The edit changes '
                f"{self.runs['edited_share'].iloc[0]:.1%} of the rows."
            )
        return meanings

    def _next_steps(self) -> list[str]:
        if self.chosen is None:
            return [f"Try more epochs, a larger model or lower `{option('strengths')}`."]
        steps = []
        tried = self.runs.loc[self.runs["method"] == self.chosen.method, "strength"]
        if self.chosen.method == ERM and len(self.chosen_strengths) > 1:
            steps.append(
                "Keep the unpenalised model, unless a setting in the table is worth its loss of accuracy to "
                "you."
            )
        elif tried.nunique() > 1 and self.chosen.strength == tried.max():
            steps.append(f"The chosen strength is the highest tried, so try higher `{option('strengths')}`.")
        if self.runs["seed"].nunique() == 1:
            steps.append(
                f"One seed cannot show how much runs vary. Before you quote a gain, use more "
                f"`{option('seeds')}`."
            )
        return [*steps, self._use()]

    def _use(self) -> str:
        return (
            f"Before you rely on the chosen setting, {tool('audit')} can check its predictions on new data."
        )

    def _remarks(self) -> list[str]:
        remarks = [f"Chosen on validation data alone, by the rule {self.rule!r}: {named_rule(self.rule)}."]
        if self.chosen is not None and self.structure is not None:
            holds = self._validated(self.chosen.method, self.chosen.strength)
            given = " within each label" * (self.structure.signature == "conditional")
            seeds = f" in {holds.sum()} of {len(holds)} seeds" if len(holds) > 1 else ""
            remarks.append(
                f"On {self.structure} data, an invariant model's outputs are independent of Z{given} (the "
                f"{self.structure.signature} signature). On validation data the chosen setting "
                f"{'passes' if seeds or holds.all() else 'fails'} that test{seeds}. A model can pass it and "
                "still flip labels."
            )
        marks = set(map(self._mark, self.summary().to_dict("records")))
        if explained := " ".join(meaning for mark, meaning in _MARKS.items() if mark in marks):
            remarks.append(explained)
        if self.estimates_set_aside and (self.runs["method"] == ESTIMATED_PAIRING).any():
            remarks.append(
                "The estimated counterfactuals are set aside, and so is the method that trains on them: the "
                "validation rows do not show that those edits keep what the label needs."
            )
        if self.runs["collapsed"].any():
            remarks.append("A collapsed setting gave nearly every row one label, so few flips mean nothing.")
        return [*remarks, *self.notes]


def setting_in_words(method: str, strength: float) -> str:
    """A setting as part of a sentence."""
    named = {
        ERM: "ordinary training",
        "marginal": "the marginal penalty",
        "conditional": "the conditional penalty",
    }
    return setting_name(named.get(method, method), strength)


def _percent(share: Estimate | float) -> str | None:
    value = share.value if isinstance(share, Estimate) else share
    if math.isnan(value):
        return None
    if not isinstance(share, Estimate) or share.n < 2 or share.upper - share.lower < 1e-9:
        return f"{100 * value:.1f}"
    if share.lower <= 0 or share.upper >= 1:  # the interval was cut short, so it is not symmetric
        return format(stats.scaled(share, 0.01), ".1f")
    return f"{100 * value:.1f} ± {100 * (share.upper - value):.1f}"
