"""Every method, on every trainer, changes the fitted model or is refused by the name of its hook."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers

import estimators
import textexp
from cfinv import CfinvError
from estimators.mitigation.methods import HOOKS, Conditional, Method, Unpenalised
from textexp.training.methods import TEXT_METHODS

TOY = Path(__file__).parents[1] / "fixtures" / "format1"
REVIEWS = pd.read_csv(TOY / "reviews.csv").dropna()
Y, Z = (REVIEWS[name].eq(value).to_numpy(int) for name, value in (("mood", "sad"), ("colour", "blue")))
X = np.column_stack([REVIEWS["review"].str.contains("good"), Z]).astype(float)


@dataclass(frozen=True)
class Estimates(Method):
    name = "probe-estimates_pairs"
    estimates_pairs = True

    def objective(self, strength, labels, levels):
        return lambda batch: batch.mean(batch.losses + batch.pair_distances)


@dataclass(frozen=True)
class Weights(Method):
    name = "probe-row_weights"

    def row_weights(self, y, z, seed):
        return 1.0 + 9 * (y > 0)


@dataclass(frozen=True)
class Shrinks(Method):
    name = "probe-objective"

    def objective(self, strength, labels, levels):
        return lambda batch: batch.mean(batch.losses + batch.outputs[..., 0].exp())


@dataclass(frozen=True)
class Pairs(Method):
    name, needs_pairs = "probe-needs_pairs", True

    def objective(self, strength, labels, levels):
        return lambda batch: batch.mean(batch.losses + batch.counterfactual[..., 0].exp())


@dataclass(frozen=True)
class Peeks(Method):
    name, needs_hidden = "probe-needs_hidden", ("features",)

    def objective(self, strength, labels, levels):
        return lambda batch: batch.mean(batch.losses + batch.hidden["features"].sum(-1))


@dataclass(frozen=True)
class Freezes(Method):
    name = "probe-before"

    def before(self, model, train):
        model.model.base_model.requires_grad_(False)


@dataclass(frozen=True)
class Tilts(Method):
    name = "probe-after"

    def after(self, model, train):
        model.model.classifier.bias.data[0] += 1


PROBES = {kind.name: kind() for kind in (Estimates, Weights, Shrinks, Pairs, Peeks, Freezes, Tilts)}
PENALTIES = {"marginal", "conditional"}
ON_TABLES = PENALTIES | {
    "reweighting",
    "subsampling",
    "group-dro",
    "logit-adjustment",
    "probe-row_weights",
    "probe-objective",
}
PAIRED = {"pairing", "probe-needs_pairs"}
EVERY = {name: method for name, method in {**TEXT_METHODS, **PROBES}.items() if name != "none"}


def strengths(method):
    return list(method.strengths[-1:]) or None


def learner(kind, method, **options):
    model = kind(
        "anti-causal", method=method, strength=strengths(method) or "auto", steps=5, z_columns=(), **options
    )
    return getattr(model.fit(X, Y, z=Z), "predict_proba", model.predict)(X)


def scores(sweep):
    return sweep.runs[["mmd2_marginal", "mean_probability_change"]].fillna(0).to_numpy()


def simulation(method):
    options = {"seeds": 1, "rows": 200, "gammas": [0.5], "network": estimators.Network(steps=5)}
    return scores(estimators.simulate(methods=[method], strengths=strengths(method), **options))


def text(method, folder, edited=REVIEWS["edited"]):
    rows = textexp.Split(REVIEWS["review"], Y, Z, edited)
    task, recipe = (
        textexp.Task("ab", "anti-causal", rows, rows, rows),
        textexp.Recipe(TOY / "encoder", epochs=2),
    )
    textexp.text_sweep(task, recipe, [method], strengths(method), out=folder)
    return np.load(next(folder.glob("runs/*/predictions.npz")))["test"]


def hf_trainer(method, folder):
    transformers.set_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TOY / "encoder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOY / "encoder")
    rows = [
        {**tokenizer(t), "label": int(y), "z": int(z)}
        for t, y, z in zip(REVIEWS["review"], Y, Z, strict=True)
    ]
    options = {"per_device_train_batch_size": 64, "max_steps": 3, "optim": "sgd", "learning_rate": 0.5}
    arguments = transformers.TrainingArguments(folder, save_strategy="no", use_cpu=True, **options)
    strength = max(method.strengths, default=None)
    textexp.PenalisedTrainer(model, arguments, train_dataset=rows, method=method, strength=strength).train()
    return model.classifier.weight.detach().numpy()


# Each trainer, with the methods that it must honour. It must refuse the rest.
TRAINERS = {
    "classifier": (lambda method, _: learner(estimators.InvariantClassifier, method), ON_TABLES),
    "continuous z": (
        lambda method, _: learner(estimators.InvariantClassifier, method, continuous_z=True),
        PENALTIES,
    ),
    "regressor": (lambda method, _: learner(estimators.InvariantRegressor, method), PENALTIES),
    "simulator": (lambda method, _: simulation(method), ON_TABLES | PAIRED),
    "PenalisedTrainer": (hf_trainer, ON_TABLES - {"subsampling"}),
    "text": (text, EVERY.keys()),
    "text without pairs": (functools.partial(text, edited=None), EVERY.keys() - PAIRED),
}


@pytest.fixture(scope="module")
def erm(tmp_path_factory):
    return functools.cache(
        lambda trainer: TRAINERS[trainer][0](Unpenalised(), tmp_path_factory.mktemp("erm"))
    )


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr(estimators.Sweep, "named_figures", lambda sweep: {})


def test_there_is_a_probe_for_every_hook():
    assert {name.removeprefix("probe-") for name in PROBES} == HOOKS.keys()


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_method_without_hooks_is_erm(trainer, erm, tmp_path):
    """So a difference from ERM is the work of a hook."""
    idle = type("Idle", (Method,), {"name": "idle"})()
    np.testing.assert_array_equal(TRAINERS[trainer][0](idle, tmp_path), erm(trainer))


@pytest.mark.filterwarnings("ignore:the model collapsed")
@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_method_acts_or_is_refused(trainer, name, erm, tmp_path):
    fit, honoured = TRAINERS[trainer]
    if name in honoured:
        assert not np.allclose(fit(EVERY[name], tmp_path), erm(trainer), atol=1e-5)
    else:
        with pytest.raises(CfinvError, match=f"method '{name}' .*its hook '({'|'.join(HOOKS)})'"):
            fit(EVERY[name], tmp_path)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("hook", ["before", "after"])
@pytest.mark.parametrize("trainer", ["classifier", "regressor", "simulator", "PenalisedTrainer", "text"])
def test_a_hook_that_a_subclass_adds_to_a_penalty_is_not_lost(trainer, hook, tmp_path):
    added = type("Added", (Conditional,), {hook: getattr(type(PROBES[f"probe-{hook}"]), hook)})()
    fit = TRAINERS[trainer][0]
    if trainer == "text":
        assert not np.allclose(
            fit(added, tmp_path / "added"), fit(Conditional(), tmp_path / "plain"), atol=1e-5
        )
    else:
        with pytest.raises(CfinvError, match=f"its hook '{hook}'"):
            fit(added, tmp_path)


@pytest.mark.parametrize(
    ("base", "attributes", "message"),
    [
        (Weights, {"strengths": (1.0,)}, "would be ignored"),
        (Weights, {"name": "none"}, "a name of its own"),
        (Method, {}, "a name of its own"),
    ],
)
@pytest.mark.parametrize("trainer", ["classifier", "simulator", "PenalisedTrainer", "text"])
def test_what_would_be_misreported_is_refused(trainer, base, attributes, message, tmp_path):
    with pytest.raises(CfinvError, match=message):
        TRAINERS[trainer][0](type("Odd", (base,), attributes)(), tmp_path)


def test_counterfactuals_that_equal_their_texts_are_no_pairs():
    held = textexp.Split(REVIEWS["review"], Y, Z, REVIEWS["edited"])
    task = textexp.Task("ab", "anti-causal", textexp.Split(held.texts, Y, Z, held.texts), held, held)
    with pytest.raises(CfinvError, match="needs_pairs"):
        textexp.text_sweep(task, methods=["pairing"])


@pytest.mark.filterwarnings("ignore:the signature holds at no strength")
def test_a_penalty_keeps_a_grid_of_its_own():
    own = type("Own", (Conditional,), {"strengths": (3.0, 5.0)})()
    model = estimators.InvariantClassifier("anti-causal", method=own, steps=20).fit(X, Y, z=Z)
    simulated = estimators.simulate(methods=[own], seeds=1, rows=200, network=estimators.Network(steps=1))
    assert list(model.validation_["strength"]) == list(simulated.runs["strength"]) == [3, 5]


def test_a_method_that_screens_is_refused_and_not_run_without_its_hook(tmp_path):
    with pytest.raises(CfinvError, match="hook 'screen'"):
        text(type("Screens", (Conditional,), {"screen": lambda *_: None})(), tmp_path)
