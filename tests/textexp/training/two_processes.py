"""What each of the two processes of test_scaling.py runs: python two_processes.py FOLDER"""

import pickle
import sys
from pathlib import Path

import torch
import transformers

import textexp
from estimators.kernel.penalties import penalty
from estimators.sweeps.folder import RunFolder
from estimators.sweeps.result import Sweep
from textexp.backends.micro_batches import Layout
from textexp.training.hf_trainer import PenalisedTrainer
from textexp.training.loop.gradient import BatchGradient
from textexp.training.loop.processes import Processes, is_first
from textexp.training.sweeping import text_sweep

SWEEP = {
    "methods": ["none", "conditional", "pairing", "estimated-pairing"],
    "strengths": [8],
    "device": "cpu",
}


def gradient(model, texts, y, z, processes, precision="float32", trouble=None):
    """``trouble`` changes a gradient in the last process alone, the first time that it has one."""

    def loss(outputs):
        scores = outputs["logits"].log_softmax(-1)
        return torch.nn.functional.nll_loss(scores, y) + 50 * penalty(scores, z, y, 1.0)

    waiting = [trouble] if trouble and processes.index == processes.count - 1 else []
    model.model.zero_grad()
    step = BatchGradient(model.network, processes, Layout(200, 8, 48), 0, precision, loss_scale=256)
    with model.model.bert.pooler.dense.bias.register_hook(lambda it: waiting.pop()(it) if waiting else it):
        step.backward(model.tokenize(texts), ["logits"], loss, 0)
    parts = [parameter.grad for parameter in model.model.parameters() if parameter.grad is not None]
    processes.sum(parts)
    assert not waiting and step.loss_scale == (64 if trouble is overflow else 256)
    return torch.nn.utils.parameters_to_vector(parts)


def overflow(slope):
    return slope * torch.inf


def run_out_of_memory(slope):
    raise torch.OutOfMemoryError


def trainer_step(model, rows, folder, processes):
    """The weights after one step of PenalisedTrainer on all the rows, in four parts."""
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=len(rows) // 4,
        gradient_accumulation_steps=4 // processes.count,
        max_steps=1,
        optim="sgd",
        learning_rate=1.0,
        max_grad_norm=0,
        save_strategy="no",
        use_cpu=True,
    )
    options = {"train_dataset": rows, "processing_class": model.tokenizer}
    PenalisedTrainer(model.model, arguments, structure="anti-causal", strength=500, **options).train()
    return model.model.state_dict()


def both(model, texts, y, z, folder, processes):
    found = gradient(model, texts, y, z, processes)
    for precision, trouble, error in (("float32", run_out_of_memory, 1e-4), ("float16", overflow, 0.02)):
        assert (
            gradient(model, texts, y, z, processes, precision, trouble) - found
        ).norm() < error * found.norm()
    rows = [
        {**model.tokenizer(*pair), "label": int(y[row]), "z": int(z[row])} for row, pair in enumerate(texts)
    ]
    return found, trainer_step(model, rows[:44], folder, processes)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    batch, task, recipe = pickle.loads((folder / "given").read_bytes())
    processes = Processes.join("cpu")
    assert processes.count == 2
    if not is_first():
        RunFolder.claim = RunFolder.add_run = RunFolder.add_json = lambda *_: sys.exit(
            "the second process wrote"
        )
    Sweep.named_figures = lambda sweep: {}
    sweep = text_sweep(task, recipe, **SWEEP, out=folder / "out", keep_models=True)
    joshi = {"model": recipe.model, "rows": 1000, "seeds": 1, "epochs": 1, "device": "cpu"}
    assert len(textexp.experiment("joshi-subsampling", out=folder / "joshi", **joshi).runs) == 4
    (folder / f"found{processes.index}").write_bytes(
        pickle.dumps((both(*batch, folder, processes), sweep.runs))
    )
    torch.distributed.destroy_process_group()  # or a thread of gloo may abort the process as it exits
