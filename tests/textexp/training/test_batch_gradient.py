from contextlib import contextmanager

import pytest
import torch

from estimators.kernel.penalties import penalty
from textexp.backends.devices import seed_dropout
from textexp.backends.micro_batches import Layout
from textexp.backends.models import TextModel
from textexp.training.loop.processes import Processes
from textexp.training.loop.step import BatchGradient, ScheduledOptimiser
from textexp.training.loop.vocabulary import used_rows_only
from textexp.training.recipe import Recipe

ALONE = Processes(torch.device("cpu"))
Y, Z = torch.arange(48) % 3, torch.arange(48) // 3 % 2


def loss(outputs):
    scores = outputs["logits"].log_softmax(-1)
    value = torch.nn.functional.nll_loss(scores, Y) + 50 * penalty(scores, Z, Y, 1.0)
    return value + (penalty(outputs["mean"].flatten(1), Z, None, "rms") if "mean" in outputs else 0)


def gradients(model):
    found = [torch.zeros_like(part) if part.grad is None else part.grad for part in model.parameters()]
    model.zero_grad()
    return found


@pytest.mark.parametrize("kind", ["bert", "albert"])
@pytest.mark.parametrize(("retained", "fixed"), [(0, False), (500, False), (10**6, False), (0, True)])
def test_the_gradient_is_that_of_the_uncut_batch(kind, retained, fixed, toy_model, tokenizer, pairs):
    model = toy_model(kind)
    expected_loss = loss(model(**tokenizer(pairs, padding=True, return_tensors="pt")))
    expected_loss.backward()
    expected = gradients(model)
    text_model = TextModel(model, tokenizer)
    step = BatchGradient(text_model.network, ALONE, Layout(200, 8, 48, fixed), retained)
    value = step.backward(text_model.tokenize(pairs), ["logits"], loss, seed=0)
    torch.testing.assert_close(value, expected_loss)
    torch.testing.assert_close(gradients(model), expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("kind", ["bert", "albert"])
def test_replay_with_dropout_equals_one_retained_graph(kind, toy_model, tokenizer, pairs):
    model = toy_model(kind, hidden_dropout_prob=0.2, attention_probs_dropout_prob=0.2).train()
    text_model = TextModel(model, tokenizer)
    tokens, wanted = text_model.tokenize(pairs), ["logits", "mean"]
    step = BatchGradient(text_model.network, ALONE, Layout(200, 8, 48), retained_tokens=0)
    pieces = step.micro_batches(tokens)
    assert len(pieces) > 4
    parts = [step.forward(wanted, 7, index, piece) for index, piece in enumerate(pieces)]
    order = torch.cat([piece.rows for piece in pieces]).argsort()
    loss({name: torch.cat([part[name] for part in parts])[order] for name in wanted}).backward()
    expected = gradients(model)
    step.backward(tokens, wanted, loss, seed=7)
    torch.testing.assert_close(gradients(model), expected, atol=1e-5, rtol=1e-3)
    step.backward(tokens, wanted, loss, seed=8)
    assert not torch.allclose(gradients(model)[-2], expected[-2], atol=1e-2)


@pytest.mark.parametrize(("retained", "replayed"), [(0, True), (10**6, False)])
def test_a_batch_that_fits_is_run_once(retained, replayed, toy_model, tokenizer, pairs):
    text_model = TextModel(toy_model(), tokenizer)
    calls = []
    step = BatchGradient(text_model.network, ALONE, Layout(200, 8, 48), retained)
    text_model.model.classifier.register_forward_pre_hook(lambda _, inputs: calls.append(len(inputs[0])))
    step.backward(text_model.tokenize(pairs), ["logits"], loss, seed=0)
    assert sum(calls) > 80 if replayed else sum(calls) == 48


@pytest.mark.parametrize(("kind", "optimizer"), [("bert", "adamw"), ("roberta", "sgd")])
def test_steps_on_the_used_rows_equal_a_plain_loop(kind, optimizer, toy_model, tokenizer, pairs):
    ours, plain = toy_model(kind), toy_model(kind)
    inputs = tokenizer(pairs, padding=True, return_tensors="pt")
    updater = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimizer](
        plain.parameters(), 0.01, weight_decay=0
    )
    for _ in range(3):
        loss(plain(**inputs)).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        updater.step()
        updater.zero_grad()
    text_model = TextModel(ours, tokenizer)
    with used_rows_only(text_model.network, text_model.tokenize(pairs)) as tokens:
        assert ours.get_input_embeddings().num_embeddings < len(tokenizer)
        recipe = Recipe(optimizer=optimizer, learning_rate=0.01, schedule="constant")
        learner = ScheduledOptimiser(text_model, recipe, ALONE, steps=3, seed=0)
        for _ in range(3):
            learner.step(tokens, ["logits"], loss)
    torch.testing.assert_close(
        ours.get_input_embeddings().weight, plain.get_input_embeddings().weight, atol=1e-4, rtol=0
    )
    torch.testing.assert_close(ours(**inputs).logits, plain(**inputs).logits, atol=1e-4, rtol=0)


def test_bfloat16_gives_nearly_the_same_gradient(toy_model, tokenizer, pairs):
    text_model = TextModel(toy_model(), tokenizer)
    found = []
    for bfloat16 in (False, True):
        step = BatchGradient(text_model.network, ALONE, Layout(400, 8, 48), 0, bfloat16)
        step.backward(text_model.tokenize(pairs), ["logits", "mean"], loss, seed=0)
        found.append(torch.nn.utils.parameters_to_vector(gradients(text_model.model)))
    assert 1e-4 < (found[1] - found[0]).norm() / found[0].norm() < 0.1


def test_dropout_is_seeded_on_the_card_that_runs_the_model(monkeypatch):
    current, seeded = [0], {}

    @contextmanager
    def on_card(index):
        current.append(index)
        yield
        current.pop()

    monkeypatch.setattr(torch.accelerator, "device_index", on_card)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: seeded.update({current[-1]: seed}))
    seed_dropout(torch.device("cuda:1"), 5)
    assert seeded == {1: 5}
