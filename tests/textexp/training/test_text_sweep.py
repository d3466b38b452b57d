import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from cfinv import CfinvError
from estimators.mitigation.methods import METHODS, Conditional
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.runs import Run
from textexp.backends.models import TextModel, load_parts
from textexp.training import checkpoint
from textexp.training.checkpoint import Checkpoint
from textexp.training.loop.fitting import Fitter
from textexp.training.loop.processes import Processes
from textexp.training.methods import TEXT_METHODS, TextMethod
from textexp.training.recipe import PRESETS, Recipe
from textexp.training.sweeping import text_sweep
from textexp.training.task import Split

pytestmark = pytest.mark.usefixtures("no_figures")
ALONE = Processes(torch.device("cpu"))


def fit(task, recipe, method="none", strength=0.0, seed=0):
    method = TEXT_METHODS.get(method, method)
    methods, scored = {method.name: method}, task.scored_texts()
    fitter = Fitter(load(recipe, task), recipe, methods, task.train, task.validation, scored)
    return fitter.run(Run(method.name, strength, seed), ALONE)


def load(recipe, task):
    return Checkpoint.load(recipe, task.labels, task.train)


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*.*")
        if path.is_file() and path.name != ".lock"
    }


@pytest.mark.parametrize(
    ("method", "strength"),
    [
        ("none", 0),
        (Conditional(bandwidth=1.0), 1),
        ("reweighting", 0),
        ("subsampling", 0),
        ("group-dro", 0.3),
        ("pairing", 1),
    ],
)
def test_each_method_that_suits_the_structure_removes_the_reliance_on_z(method, strength, task, recipe):
    assert METHODS.keys() <= TEXT_METHODS.keys()
    recipe = replace(recipe, epochs=32 if method == "subsampling" else 8)
    # So small a model is now and then stuck at chance, so the middle one of three seeds counts.
    runs = [
        task.evaluation().test_metrics(fit(task, recipe, method, strength, s).predictions) for s in range(3)
    ]
    change, accuracy = (np.median([run[n] for run in runs]) for n in ("mean_probability_change", "accuracy"))
    assert change > 0.4 if method == "none" else change < 0.25
    assert accuracy > 0.65


@pytest.mark.parametrize(
    ("method", "labels"), [("leace", (0, 1)), ("inlp", (0, 1)), ("conditional-leace", (1,))]
)
def test_erasure_is_folded_into_the_head(method, labels, task, recipe):
    def gap(method):
        logits = fit(task, recipe, method).model.output(task.train.texts, "logits")
        means = [logits[(task.train.z == z) & np.isin(task.train.y, labels)].mean(0) for z in (0, 1)]
        return np.abs(means[0] - means[1]).max()

    assert gap(method) < 0.05 < 0.5 < gap("none")


def test_a_method_gets_hidden_states_and_may_edit_the_weights(task, recipe):
    shapes = {}

    @dataclass(frozen=True)
    class Probe(TextMethod):
        name, needs_hidden = "probe", ("first", "mean", "features")

        def objective(self, strength, labels, levels):
            def loss(batch):
                shapes.update({name: batch.hidden[name].shape for name in self.needs_hidden})
                return batch.mean(batch.losses)

            return loss

        def before(self, model, train):
            model.model.base_model.requires_grad_(False)

    model = fit(task, replace(recipe, epochs=1), Probe()).model
    assert shapes == {"first": (125, 1, 16), "mean": (125, 1, 16), "features": (125, 16)}
    torch.testing.assert_close(
        model.model.bert.state_dict(), load(recipe, task).model.model.bert.state_dict()
    )


def test_early_stopping_keeps_the_best_epoch(task, recipe):
    """With the validation labels reversed, every epoch after the first is worse."""
    held_out = task.validation
    task = replace(task, validation=Split(held_out.texts, 1 - held_out.y, held_out.z))
    recipe = replace(recipe, schedule="constant", learning_rate=0.01)
    stopped = fit(task, replace(recipe, epochs=50, patience=2)).predictions["test"]
    np.testing.assert_allclose(stopped, fit(task, replace(recipe, epochs=1)).predictions["test"], atol=1e-5)


def test_the_papers_preset_is_appendix_b():
    paper = PRESETS["paper"]
    assert (paper.optimizer, paper.batch_size, paper.patience) == ("sgd", 1024, 10)
    assert paper.rate_for(768) * paper.rate_factor(5, 100) == pytest.approx(0.01024)


@pytest.mark.parametrize(
    "field", [{"epochs": 0}, {"batch_size": 2.5}, {"optimizer": "adam"}, {"learning_rate": float("nan")}]
)
def test_a_bad_recipe_is_refused(field):
    with pytest.raises(CfinvError, match=next(iter(field))):
        Recipe(**field)


@pytest.mark.parametrize(
    ("names", "order"),
    [(("GLAD", "SAD"), [1, 0]), (("sad", "other", "glad"), [0, 2]), (("LABEL_0", "LABEL_1"), [1, 0])],
)
def test_a_fine_tuned_model_keeps_its_head(names, order, task, recipe, tmp_path):
    """Its outputs are found by name, or else by what they predict."""
    model = fit(task, recipe).model
    expected = model.output(task.test.texts, "logits")
    head, shuffled = model.model.classifier, torch.nn.Linear(16, len(names))
    shuffled.weight.data[order], shuffled.bias.data[order] = head.weight.data, head.bias.data
    model.model.classifier = shuffled
    model.model.config.id2label = dict(enumerate(names))
    model.save(tmp_path)
    kept = load(replace(recipe, model=tmp_path), task).copy(3, ALONE.device)
    assert kept.labels == ("sad", "glad")
    np.testing.assert_allclose(kept.output(task.test.texts, "logits"), expected, atol=1e-6)


def test_a_fine_tuned_models_own_metrics_are_reported(task, recipe, tmp_path):
    trained = fit(task, recipe)
    trained.model.save(tmp_path)
    sweep = text_sweep(task, replace(recipe, model=tmp_path, epochs=1), ["reweighting"])
    accuracy = np.mean(trained.predictions["test"].argmax(1) == task.test.y)
    assert sweep.references["starting model"]["accuracy"] == accuracy
    assert "starting model  " in str(sweep)


def test_a_head_for_other_labels_is_replaced_and_said_to_be(task, recipe, toy_model, tokenizer, tmp_path):
    TextModel(toy_model("roberta"), tokenizer).save(tmp_path)
    sweep = text_sweep(task, replace(recipe, model=tmp_path, epochs=1), ["none"])
    assert "3 outputs for 2 labels" in str(sweep)
    assert not sweep.references


@pytest.fixture
def sweep_into(task, recipe):
    def sweep(folder, **changes):
        options = {"task": task, "recipe": replace(recipe, epochs=3), "strengths": [8], "keep_models": True}
        return text_sweep(out=folder, **options | changes)

    return sweep


def test_an_interruption_at_any_write_resumes_to_the_same_result(sweep_into, tmp_path, monkeypatch):
    """The nth rename fails and leaves its partial file behind, as a kill would."""
    expected = sweep_into(tmp_path / "whole").runs.drop(columns="train_seconds")
    folder, renamed = tmp_path / "killed", []

    def rename_once(source, target):
        if target not in renamed:
            renamed.append(target)
            (source.parent / ".partial-left").mkdir()
            raise KeyboardInterrupt
        return original(source, target)

    original = type(folder).replace
    monkeypatch.setattr(type(folder), "replace", rename_once)
    monkeypatch.setattr(type(folder), "rename", rename_once)
    for _ in range(10):
        try:
            sweep = sweep_into(folder)
            break
        except KeyboardInterrupt:
            pass
    assert len(renamed) == 9
    assert sweep.runs.drop(columns="train_seconds").equals(expected)
    assert not list(folder.rglob(".partial*"))
    assert (
        len({(tmp_path / name / "model" / "model.safetensors").read_bytes() for name in ("whole", "killed")})
        == 1
    )


def test_a_finished_folder_is_never_changed(sweep_into, task, recipe, tmp_path, monkeypatch):
    first = sweep_into(tmp_path)
    before = snapshot(tmp_path)
    monkeypatch.setattr(Fitter, "run", None)
    assert sweep_into(tmp_path).to_dict() == first.to_dict()
    assert json.loads((tmp_path / "result.json").read_text()) == first.to_dict() | {"model": "model"}
    relabelled = replace(task, train=replace(task.train, y=1 - task.train.y))
    for change, message in [
        ({"recipe": recipe}, "recipe.epochs was 3 and is now 6"),
        ({"task": relabelled}, "data.train.sha256 differs"),
        ({"methods": ["none", Conditional(bandwidth=1.0)]}, "bandwidth was 10.0"),
        ({"seed": 2}, "first_seed was None"),
    ]:
        with pytest.raises(CfinvError, match=message):
            sweep_into(tmp_path, **change)
    assert snapshot(tmp_path) == before

    run = tmp_path / "runs" / "none-0-seed0"
    with np.load(run / "predictions.npz") as scores, np.load(tmp_path / "labels.npz") as labels:
        assert np.mean(scores["test"].argmax(1) == labels["test/y"]) == first.runs["accuracy"][0]
    np.savez(run / "predictions.npz", test=np.array([{}], dtype=object))
    with pytest.raises(CfinvError, match="damaged"):
        sweep_into(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("thesis.txt", "mine", "neither empty nor a run folder"),
        ("settings.json", "[]", "not the settings file"),
        ("settings.json", '{"format_version": 2, "settings": {}}', "format version 2"),
    ],
)
def test_other_folders_are_left_alone(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(CfinvError, match=message):
        RunFolder(tmp_path).claim({}, {})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, content)]


def test_a_folder_has_one_writer(tmp_path):
    first = RunFolder(tmp_path)
    first.claim({}, {})
    with pytest.raises(CfinvError, match="another process"):
        RunFolder(tmp_path).claim({}, {})
    first.close()
    RunFolder(tmp_path).claim({}, {})


def test_the_default_length_shrinks_to_the_models_positions(task, recipe, toy_model, tokenizer, tmp_path):
    TextModel(toy_model(), tokenizer).save(tmp_path)
    assert load(replace(recipe, model=tmp_path), task).model.max_length == 64
    with pytest.raises(CfinvError, match="from 5 to 64"):
        load(replace(recipe, model=tmp_path, max_length=100), task)


@pytest.mark.parametrize("labels", [2, 3])
def test_a_new_head_is_that_of_a_stock_load_and_is_drawn_once(labels, task, recipe, monkeypatch):
    loads = []
    monkeypatch.setattr(checkpoint, "load_parts", lambda *given: loads.append(given) or load_parts(*given))
    start = Checkpoint.load(recipe, "abc"[:labels], task.train)
    stock, _, untrained = load_parts(*loads[0], num_labels=labels)
    assert len(loads) == 1 and start.untrained == untrained
    stock.load_state_dict(start.model.model.state_dict())


def test_a_penalty_that_no_batch_could_apply_is_refused(task, recipe):
    with pytest.raises(CfinvError, match="would never act.*batch_size="):
        text_sweep(task, replace(recipe, batch_size=3, rows_per_cell=0))
