from dataclasses import dataclass

import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

from cfinv import CfinvError
from estimators import Method
from estimators.kernel.penalties import penalty
from textexp.training.hf_trainer import PenalisedTrainer
from textexp.training.methods import TEXT_METHODS

Y, Z = torch.arange(48) % 3, torch.arange(48) // 3 % 2
SKEWED = torch.where((Y == 0) & (torch.arange(48) > 12), 0, Z)  # so that the cells differ in size
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


@pytest.fixture
def build(tmp_path, tokenizer, pairs):
    def trainer(model, parts, z=Z, size=None, smoothing=0.0, **options):
        rows = [
            {**tokenizer(*pair), "label": int(y), "z": level, "note": "unused"}
            for pair, y, level in zip(pairs, Y, z.tolist(), strict=False)
        ]
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=size or 48 // parts,
            label_smoothing_factor=smoothing,
            gradient_accumulation_steps=parts,
            max_steps=1,
            optim="sgd",
            learning_rate=1.0,
            max_grad_norm=0,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
        )
        options = (
            options if "method" in options else {"structure": "anti-causal", "strength": 500.0} | options
        )
        return PenalisedTrainer(model, arguments, train_dataset=rows, processing_class=tokenizer, **options)

    return trainer


@pytest.mark.parametrize(
    ("parts", "structure"), [(1, "anti-causal"), (4, "anti-causal"), (4, "causal-confounded")]
)
def test_a_step_follows_the_whole_batchs_gradient(parts, structure, build, toy_model, tokenizer, pairs):
    ours, plain = (toy_model(**NO_DROPOUT) for _ in range(2))
    outputs = plain(**tokenizer(pairs, padding=True, return_tensors="pt"), labels=Y)
    dependence = 500 * penalty(outputs.logits.log_softmax(-1), Z, Y if structure == "anti-causal" else None)
    assert dependence > 1e-3
    (outputs.loss + dependence).backward()
    trainer = build(ours, parts, structure=structure)
    assert trainer.evaluate(trainer.train_dataset)["eval_loss"] == pytest.approx(
        outputs.loss.item(), rel=1e-5
    )
    assert trainer.train().training_loss == pytest.approx((outputs.loss + dependence).item(), rel=1e-4)
    for stepped, start in zip(ours.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(stepped, start - start.grad, atol=2e-6, rtol=1e-5)


def test_accumulated_parts_are_replayed_with_their_dropout(build, toy_model):
    model, seen = toy_model(), []
    model.classifier.register_forward_hook(lambda _, inputs, logits: seen.append(logits.detach()))
    build(model, 4).train()
    assert len(seen) == 8
    torch.testing.assert_close(seen[:4], seen[4:])


def test_a_missing_z_column_is_an_error(build, toy_model):
    with pytest.raises(CfinvError, match="lacks 'gender'"):
        build(toy_model(), 1, z_column="gender").train()


@pytest.fixture
def check_step(build, toy_model, tokenizer, pairs):
    """One step of the trainer has the value and gradient of ``loss(logits)`` in a plain loop."""

    def check(loss, parts=4, z=Z, **options):
        ours, plain = toy_model(**NO_DROPOUT), toy_model(**NO_DROPOUT)
        expected = loss(plain(**tokenizer(pairs[: len(z)], padding=True, return_tensors="pt")).logits)
        expected.backward()
        assert build(ours, parts, z, **options).train().training_loss == pytest.approx(expected.item(), 1e-4)
        for stepped, start in zip(ours.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(stepped, start - start.grad, atol=5e-6, rtol=1e-5)

    return check


def penalised(logits, z=Z, known=slice(None)):
    y = Y[: len(logits)]
    return cross_entropy(logits, y) + 500 * penalty(logits.log_softmax(-1)[known], z[known], y[known])


def reweighted(logits):
    weights = [
        (y == Y).sum() * (z == SKEWED).sum() / ((y == Y) & (z == SKEWED)).sum()
        for y, z in zip(Y, SKEWED, strict=True)
    ]
    return cross_entropy(logits, Y, reduction="none") @ torch.stack(weights) / sum(weights)


def logit_adjusted(logits):
    counts = torch.bincount(3 * SKEWED + Y).reshape(2, 3)
    overall = (counts.sum(0) + 1) / (48 + 3)
    given_z = (counts + 3 * overall) / (counts.sum(1, keepdim=True) + 3)
    return cross_entropy(logits + (given_z / overall).log()[SKEWED], Y)


def first_step_of_group_dro(logits):
    losses = cross_entropy(logits, Y, reduction="none")
    groups = torch.stack([losses[(y == Y) & (z == SKEWED)].mean() for y in range(3) for z in range(2)])
    return (0.5 * groups.detach()).softmax(0) @ groups


def test_uneven_micro_batches_are_weighted_by_their_rows(check_step):
    check_step(lambda logits: penalised(logits, Z[:13]), z=Z[:13], size=4)


@pytest.mark.parametrize(
    "recode", [lambda z: 2 * z - 1, lambda z: z + 1, torch.Tensor.bool, torch.Tensor.float]
)
def test_every_coding_of_z_gives_the_same_step(recode, check_step):
    check_step(penalised, z=recode(Z))
    check_step(first_step_of_group_dro, z=recode(SKEWED), method="group-dro", strength=0.5)


def test_a_negative_z_is_a_level_unless_it_is_said_to_be_unknown(check_step):
    z = torch.where(torch.arange(48) < 12, -1, Z)
    check_step(lambda logits: penalised(logits, z + 1), z=z)
    check_step(lambda logits: penalised(logits, z, z >= 0), z=z, partial_z=True)


@pytest.mark.parametrize("name", TEXT_METHODS)
@pytest.mark.parametrize("parts", [1, 4])
def test_every_method_acts_or_is_refused(name, parts, check_step, build, toy_model):
    def marginal(logits):
        return cross_entropy(logits, Y) + 500 * penalty(logits.log_softmax(-1), SKEWED)

    honoured = {
        "none": (lambda logits: cross_entropy(logits, Y), None),
        "marginal": (marginal, 500),
        "conditional": (lambda logits: penalised(logits, SKEWED), 500),
        "reweighting": (reweighted, None),
        "logit-adjustment": (logit_adjusted, None),
        "group-dro": (first_step_of_group_dro, 0.5),
    }
    if name in honoured:
        check_step(honoured[name][0], parts, SKEWED, method=name, strength=honoured[name][1])
    else:
        with pytest.raises(CfinvError, match=f"{name!r} .* PenalisedTrainer .*cannot honour"):
            build(toy_model(), parts, SKEWED, method=name)


@dataclass(frozen=True)
class ReadsStates(Method):
    name = "reads-states"
    needs_hidden = ("vector",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": ReadsStates()}, "hidden states"),
        ({"method": None, "strength": 1}, "needs structure="),
        ({"method": "conditional"}, "strength= must be"),
        ({"method": "reweighting", "strength": 8}, "would be ignored"),
        ({"method": "marginal", "strength": 8, "bandwidth": 1}, "give it to the method"),
        ({"method": "reweighting", "smoothing": 0.1}, "label smoothing"),
        ({"method": "reweighting", "z_column": "gender"}, "'gender' as numbers"),
        ({"method": "reweighting", "z": 0 * Z}, "two known levels"),
    ],
)
def test_what_would_be_ignored_is_refused(options, message, build, toy_model):
    with pytest.raises(CfinvError, match=message):
        build(toy_model(), 1, **options)


def test_prediction_returns_the_labels_alone(build, toy_model):
    trainer = build(toy_model(), 1)
    assert trainer.predict(trainer.train_dataset).label_ids.tolist() == Y.tolist()
