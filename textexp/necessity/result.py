"""What ``features`` found."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cfinv.errors import option, unknown
from cfinv.report.phrases import INTERVALS
from cfinv.report.plotting import BLUE, GREY, RED, Figure, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate
from textexp.edits.display import highlight
from textexp.necessity.effects import PN_NEEDED, PS_DECIDES, PS_SWAYS, Category, FeatureEffect
from textexp.texts import shown

if TYPE_CHECKING:
    import pandas as pd

_ADVICE = {
    Category.IRRELEVANT: "Invariance is the right goal: stress-test it, and remove any reliance with a "
    "penalty, subsampling or erasure.",
    Category.NECESSARY: "Do not enforce invariance or erase it. Test on, and train with, texts that have it "
    "under other labels.",
    Category.REDUNDANT: "A real cue that others can stand in for. Keep it, and check that the model reads "
    "the others too.",
    Category.ROBUST: "It decides the label. Keep it.",
}
_RELIANCE = {
    True: "The model relies on: {}.",
    False: "The model does not rely on: {}.",
    None: "The intervals do not settle whether it relies on: {}.",
}
_LEANS = {
    False: "The model leans on what the label does not need: {}.",
    True: "The model leans more than the label does on these real cues: {}.",
}
_LONG_TEXT = 40
_LEANING = "The model leans on it and the label does not need it: take it as Z in `cfinv train`."


@dataclass(frozen=True)
class FeatureFinding(FeatureEffect):
    """One feature's effect on the labeller's ``label``, and on that of a separate ``model`` under test.

    Attributes:
        feature: Its name.
        label: The label that PN and PS concern.
        occurrences: The texts that have the feature.
        label_share_with: How often they have the label.
        label_share_without: How often other texts do.
        removal: How the feature was removed, in words.
        insertion: How it was inserted.
        model: The same figures for the model under test, if the labels come from elsewhere.
        leans: Whether the label does not need the feature, and the model responds to it more than the
            label does. It is None without outside labels, or if the intervals do not settle it.
    """

    feature: str
    label: str
    occurrences: int
    label_share_with: Estimate
    label_share_without: Estimate
    removal: str
    insertion: str
    own_labels: bool = field(repr=False)
    model: FeatureEffect | None
    leans: bool | None

    json_properties = ("relies", "advice")

    @property
    def relies(self) -> bool | None:
        """Whether the model's own PN or PS is beyond the borders of "irrelevant"; None if unsettled."""
        effect = self.model or self
        if effect.pn.lower >= PN_NEEDED or effect.ps.lower >= PS_SWAYS:
            return True
        return False if effect.settled else None

    @property
    def _sure_category(self) -> Category | None:
        return self.category if self.settled else None

    @property
    def advice(self) -> str | None:
        """Which remedy fits. That takes labels from outside the model, and a settled category."""
        if self.own_labels or not (self.category and self.settled):
            return None
        return _LEANING if self.leans and self.category is Category.IRRELEVANT else _ADVICE[self.category]


@dataclass(frozen=True)
class Features(Result):
    """The necessity and sufficiency of text features. ``result["not"]`` is one feature's finding.

    Attributes:
        model: The name of the model under test.
        labeller: Whose labels the findings are about.
        own_labels: They are the model's own, so the findings describe the model and not the task.
        rows: The texts given.
        median_words: Their median length.
        ranked: The features are the words most associated with a label.
        features: The findings.
        unanswered: The texts and edits left out for want of a usable answer.
        noise_rate: How often a second answer to a text differed, for the noisier of the model and the
            reference.
        notes: How the answers were got and read.
    """

    model: str
    labeller: str
    own_labels: bool
    rows: int
    median_words: int
    ranked: bool
    features: tuple[FeatureFinding, ...]
    unanswered: int
    noise_rate: Estimate
    notes: tuple[str, ...]

    basis = Basis.ESTIMATED
    flat_estimates = True

    def __getitem__(self, feature: str) -> FeatureFinding:
        by_name = {finding.feature: finding for finding in self.features}
        if feature not in by_name:
            raise unknown("feature", feature, by_name)
        return by_name[feature]

    def contexts(self) -> "pd.DataFrame":
        """PN or PS in each context, with the text and one of its counterfactuals."""
        import pandas as pd

        return pd.DataFrame(
            {"feature": finding.feature, "label": finding.label, "labeller": name, **vars(context)}
            | {"text": shown(context.text), "counterfactual": shown(context.counterfactual)}
            for finding in self.features
            for name, effect in ((self.labeller, finding), (f"{self.model} (under test)", finding.model))
            for context in (effect.contexts if effect else ())
        )

    def to_frame(self) -> "pd.DataFrame":
        """One row a feature, with the JSON's figures."""
        import pandas as pd

        frame = pd.json_normalize(self.to_dict()["features"])
        return frame.loc[:, ~frame.columns.str.endswith("contexts")]

    def view(self) -> View:
        whose = f"The true labels come from {self.labeller}."
        if self.own_labels:
            whose = f"The labels are {self.model}'s own."
            whose += " They show what the model relies on, and not whether it should."
        ranked = " The features are the words most associated with the label." * self.ranked
        columns = ("PN", "PS", "contexts", "relied on" if self.own_labels else "category")
        rows = [
            (f.feature, f.label, f.occurrences, *_cells(f), f"{f.spuriousness.value:.2f}" if f.ps.n else None)
            for f in self.features
        ]
        unsettled = " A category has a ? if the intervals reach into another, and then gets no advice." * (
            not self.own_labels
        )
        sections: list[str | ReportTable] = [
            f"{whose}{ranked}{unsettled}",
            ReportTable("", ("feature", "label", "texts", *columns, "spuriousness"), rows),
        ]
        sections += self.notes
        if self.noise_rate.value > 0:
            sections.append(
                f"Asked again, the same text got another label in {self.noise_rate:.1%} of cases. PN and PS "
                "include that noise. Their intervals, and so the verdicts, allow for it."
            )
        if self.median_words > _LONG_TEXT:
            sections.append(
                f"These texts are long (a median of {self.median_words} words). One word seldom decides "
                'so much text, so even "not" can come out irrelevant: examine single sentences too.'
            )
        if not self.own_labels:
            compared = [(f.feature, *_cells(f.model), _yes_or_no(f.leans)) for f in self.features if f.model]
            sections.append(
                ReportTable(
                    f"The same for the model under test, {self.model}",
                    ("feature", *columns, "leans"),
                    compared,
                )
            )
        if examples := self._examples():
            sections.append(ReportTable("Edits that changed a label", ("feature", "edit"), examples))
        for step in ("removal", "insertion"):
            ways = self._grouped(step)
            sections += [f"{step.title()}{f' of {names}' * (len(ways) > 1)}: {way}." for names, way in ways]
        return View(
            self._headline(), sections, definitions=self._definitions(), next_steps=self._next_steps()
        )

    def _definitions(self) -> list[str]:
        kinds = (
            f"A feature is irrelevant if PN is under {PN_NEEDED} and PS under {PS_SWAYS}, and redundant if "
            f"only PN is that low. With a higher PN it is necessary, or robust if PS is also {PS_DECIDES} or "
            f"more."
        )
        if self.own_labels:
            kinds = f"The model relies on a feature if PN is at least {PN_NEEDED} or PS at least {PS_SWAYS}."
        return [
            "PN, the probability of necessity, is how often removing the feature changes the label. PS, the "
            "probability of sufficiency, is how often inserting it produces the label.",
            f"{kinds} A picture draws those limits as grey lines.",
            'Spuriousness is 1 - PS. "Contexts" counts the texts behind PN and behind PS.',
            INTERVALS,
        ]

    def _next_steps(self) -> list[str]:
        steps = [f"About {names}: {remedy}" for names, remedy in self._grouped("advice", _quoted) if remedy]
        if self.own_labels:
            steps.append(
                "To learn whether the model should rely on a feature, and for advice, give a "
                f"`{option('reference')}` model or pairs with true labels."
            )
        if not all(finding.settled for finding in self.features):
            steps.append(f"To settle the rest, give more texts, or raise `{option('contexts')}`.")
        return steps

    def plot(self) -> Figure:
        figure, axes = subplots(size=(6.5, 6))
        axes.grid(False)
        axes.hlines(PN_NEEDED, -1, PS_SWAYS if self.own_labels else 2, color=GREY, linewidth=0.8)
        axes.vlines(PS_SWAYS, -1, PN_NEEDED, color=GREY, linewidth=0.8)
        if not self.own_labels:
            axes.vlines(PS_DECIDES, PN_NEEDED, 2, color=GREY, linewidth=0.8)
        corners = ["not relied on"] if self.own_labels else list(Category)
        for category, x, y in zip(corners, (-0.03, -0.03, 1.03, 1.03), (-0.06, 1.06) * 2, strict=False):
            axes.text(
                x, y, category, color=GREY, style="italic", ha="left" if x < 0 else "right", va="center"
            )
        names = defaultdict(list)
        for finding in self.features:
            _draw_effect(axes, finding, BLUE, "o", self.labeller)
            if finding.model:
                _draw_effect(axes, finding.model, RED, "D", f"{self.model} (under test)")
                ends = [(effect.ps.value, effect.pn.value) for effect in (finding, finding.model)]
                axes.plot(*zip(*ends, strict=True), color=GREY, linewidth=0.8, linestyle=":")
            named = finding.model if finding.leans and finding.model else finding
            if named.category:
                names[named.ps.value, named.pn.value].append(plain(finding.feature)[:30])
        _name_points(axes, names)
        axes.set(xlim=(-0.05, 1.05), ylim=(-0.1, 1.1), title="Necessity and sufficiency of features")
        axes.set(xlabel="PS: inserting it produces the label", ylabel="PN: removing it changes the label")
        handles = {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(
            handles.values(),
            [plain(name.strip()) for name in handles],
            loc="outside lower center",
            frameon=False,
        )
        return figure

    def _headline(self) -> str:
        if self.own_labels:
            names = {kind: names for names, kind in self._grouped("relies", _quoted)}
            return " ".join(
                sentence.format(names[kind]) for kind, sentence in _RELIANCE.items() if kind in names
            )
        leaning = defaultdict(list)
        for finding in self.features:
            if finding.leans:
                leaning[finding.category is Category.REDUNDANT].append(finding.feature)
        if leaning:
            return " ".join(_LEANS[is_cue].format(_quoted(leaning[is_cue])) for is_cue in sorted(leaning))
        return " ".join(
            f"Features that are {kind}: {names}." if kind else f"The data do not settle: {names}."
            for names, kind in self._grouped("_sure_category", _quoted)
        )

    def _grouped(self, attribute: str, join: Callable[[list[str]], str] = ", ".join) -> list[tuple[str, Any]]:
        names = defaultdict(list)
        for finding in self.features:
            names[getattr(finding, attribute)].append(finding.feature)
        return [(join(features), value) for value, features in names.items()]

    def _examples(self) -> list[tuple[str, Any]]:
        examples = []
        for finding in self.features:
            effect = finding.model if finding.leans and finding.model else finding
            changed = [context for context in effect.contexts if context.value > 0]
            if changed and (finding.leans or finding.category is not Category.IRRELEVANT):
                clearest = max(changed, key=lambda c: (c.quantity == "pn", c.value, -len(shown(c.text))))
                examples.append((finding.feature, highlight(clearest.text, clearest.counterfactual)))
        return examples


def _quoted(features: list[str]) -> str:
    """Without quotes, a feature such as "not" would read as part of the sentence."""
    return ", ".join(f'"{feature}"' for feature in features)


def _yes_or_no(finding: bool | None) -> str:
    return "unsettled" if finding is None else show(finding)


def _cells(effect: FeatureEffect) -> tuple[object, ...]:
    category = effect.category and effect.category + "?" * (not effect.settled)
    if isinstance(effect, FeatureFinding) and effect.own_labels:
        category = _yes_or_no(effect.relies)
    return f"{effect.pn:.2f}", f"{effect.ps:.2f}", f"{effect.pn.n}, {effect.ps.n}", category


def _draw_effect(axes: Any, effect: FeatureEffect, colour: str, marker: str, name: str) -> None:
    pn, ps = effect.pn, effect.ps
    axes.plot(
        [ps.lower, ps.upper], [pn.value] * 2, [ps.value] * 2, [pn.lower, pn.upper], color=colour, alpha=0.35
    )
    axes.plot(ps.value, pn.value, marker, color=colour, label=f" {name}")  # a leading _ would hide the label


def _name_points(axes: Any, names: dict[tuple[float, float], list[str]]) -> None:
    """Names of close points are stacked upwards, each with a line to its point."""
    placed: list[tuple[float, float]] = []
    for (x, y), words in sorted(names.items(), key=lambda item: item[0][1]):
        side = -1 if x > 0.7 else 1
        for word in words:
            left, height = x + 0.04 * side, y + 0.025
            while any(abs(left - a) < 0.2 and abs(height - b) < 0.034 for a, b in placed):
                height += -0.036 if y > 0.7 else 0.036
            placed.append((left, height))
            line = {"arrowstyle": "-", "color": "#BBBBBB", "linewidth": 0.6, "relpos": (side < 0, 0.5)}
            axes.annotate(
                word, (x, y), (left, height), ha="left" if side > 0 else "right", va="center", arrowprops=line
            )
