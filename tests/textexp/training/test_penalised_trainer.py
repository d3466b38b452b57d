import pytest
import torch
import transformers

from cfinv import CfinvError
from estimators.kernel.penalties import penalty
from textexp.training.hf_trainer import PenalisedTrainer

Y, Z = torch.arange(48) % 3, torch.arange(48) // 3 % 2


@pytest.fixture
def build(tmp_path, tokenizer, pairs):
    rows = [
        {**tokenizer(*pair), "label": int(y), "z": int(z), "note": "unused"}
        for pair, y, z in zip(pairs, Y, Z, strict=True)
    ]

    def trainer(model, parts, **options):
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=48 // parts,
            gradient_accumulation_steps=parts,
            max_steps=1,
            optim="sgd",
            learning_rate=1.0,
            max_grad_norm=0,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
        )
        options = {"structure": "anti-causal", "strength": 500.0} | options
        return PenalisedTrainer(model, arguments, train_dataset=rows, processing_class=tokenizer, **options)

    return trainer


@pytest.mark.parametrize(
    ("parts", "structure"), [(1, "anti-causal"), (4, "anti-causal"), (4, "causal-confounded")]
)
def test_a_step_follows_the_whole_batchs_gradient(parts, structure, build, toy_model, tokenizer, pairs):
    ours, plain = (toy_model(hidden_dropout_prob=0, attention_probs_dropout_prob=0) for _ in range(2))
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
