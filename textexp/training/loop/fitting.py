"""Training and scoring one model of a sweep."""

import math
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfinv.errors import CfinvError
from cfinv.progress import progress
from estimators.mitigation.methods import METHODS, Batch, Method
from estimators.sweeps.metrics import Predictions
from estimators.sweeps.runs import ERM, Run, Trained
from textexp.backends.devices import precision_on
from textexp.backends.forward import Outputs
from textexp.backends.micro_batches import sent
from textexp.backends.models import TextModel
from textexp.backends.tokens import Tokens
from textexp.texts import Text
from textexp.training.checkpoint import Checkpoint
from textexp.training.loop.batches import Batches
from textexp.training.loop.processes import Processes
from textexp.training.loop.step import ScheduledOptimiser
from textexp.training.loop.vocabulary import used_rows_only
from textexp.training.methods import Examples
from textexp.training.recipe import Recipe
from textexp.training.screens import shortcut_words, without_words
from textexp.training.task import Split


@dataclass(frozen=True, eq=False)
class Tokenised:
    """The task as one tokenizer reads it.

    ``learning`` holds the training texts, then their counterfactuals if a method needs them, then the
    validation texts if training stops early. ``scored`` holds the scored texts end to end.
    """

    tokenizer: Any
    learning: Tokens
    scored: Tokens


class Fitter:
    """What the runs of a sweep share. The texts are tokenised once for each set of words that is skipped.

    ``validation`` serves early stopping, and every run predicts on each of the ``scored`` sets of texts.
    """

    def __init__(
        self,
        start: Checkpoint,
        recipe: Recipe,
        methods: Mapping[str, Method],
        train: Split,
        validation: Split,
        scored: Mapping[str, Sequence[Text]],
    ) -> None:
        self.start, self.recipe, self.methods = start, recipe, methods
        self.train, self.validation = train, validation
        self.sizes = {name: len(texts) for name, texts in scored.items()}
        texts = list(train.texts)
        texts += (train.counterfactuals or ()) if any(each.needs_pairs for each in methods.values()) else ()
        texts += validation.texts if recipe.patience else ()
        self.screened = {
            name: tuple(shortcut_words(method, train.texts, y=train.y, z=train.z))
            for name, method in methods.items()
            if "screen" in method.hooks
        }
        self.tokenised = {}
        for words in {(), *self.screened.values()}:
            tokenizer = without_words(start.model.tokenizer, words)
            read = TextModel(start.model.model, tokenizer, start.model.max_length).tokenize
            self.tokenised[words] = Tokenised(tokenizer, read(texts), read(chain(*scored.values())))

    def fit(self, run: Run, processes: Processes) -> tuple[TextModel, int]:
        """The model, and how many rows it trained on. They do not depend on the runs made before."""
        method, train = self.methods[run.method], self.train
        read = self.tokenised[self.screened.get(run.method, ())]
        weights = method.row_weights(train.y, train.z, run.seed)
        rows = np.flatnonzero(weights)
        examples = Examples(read.learning.take(rows), train.y[rows], train.z[rows], weights[rows])
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(run.seed)
            model = self.start.copy(run.seed, processes.device)
            model.tokenizer = read.tokenizer
            method.before(model, examples)
            with used_rows_only(model.network, read.learning) as tokens:
                self._learn(model, tokens, rows, examples, run, processes)
            method.after(model, examples)
        return model, len(rows)

    def run(self, run: Run, processes: Processes, keep_model: bool = True) -> Trained:
        """One run, with its predictions and a record of where it was made."""
        began = time.perf_counter()
        model, rows = self.fit(run, processes)
        float(next(model.model.parameters()).detach().flatten()[0])  # wait for the device
        seconds = time.perf_counter() - began
        predictions = self.predict(model, processes, self.screened.get(run.method, ()))
        environment = {
            "device": processes.device.type,
            "precision": precision_on(processes.device, self.recipe.precision),
            "processes": processes.count,
            "threads": torch.get_num_threads(),
            "versions": versions(),
        }
        model.model.cpu()
        return Trained(run, predictions, rows, seconds, environment, model if keep_model else None)

    def predict(self, model: TextModel, processes: Processes, skipped: tuple[str, ...] = ()) -> Predictions:
        scores = _scores(model, self.tokenised[skipped].scored, processes)
        return dict(zip(self.sizes, np.split(scores, np.cumsum([*self.sizes.values()])), strict=False))

    def _learn(
        self,
        model: TextModel,
        tokens: Tokens,
        rows: np.ndarray,
        examples: Examples,
        run: Run,
        processes: Processes,
    ) -> None:
        recipe, method = self.recipe, self.methods[run.method]
        objective = method.objective(run.strength, len(model.labels), int(self.train.z.max()) + 1)
        batches = Batches(recipe, run.seed, y=examples.y, z=examples.z)
        if batches.size < processes.count:
            raise CfinvError(f"a batch of {batches.size} rows is too few for {processes.count} processes")
        examples = replace(examples, weights=examples.weights * batches.weights)
        learner = ScheduledOptimiser(model, recipe, processes, len(batches) * recipe.epochs, run.seed)
        lowest, best_epoch, best = math.inf, -1, []
        model.model.train()
        total = None if recipe.patience else learner.steps
        with progress(None, run.key, total, unit="step", disable=processes.index > 0) as bar:
            for epoch in range(recipe.epochs):
                for batch in batches:
                    own = rows[batch]
                    read = np.concatenate([own, own + len(self.train.y)]) if method.needs_pairs else own
                    loss = batch_loss(objective, examples, batch, processes.device)
                    learner.step(tokens.take(read), ("logits", *method.needs_hidden), loss)
                    bar.update()
                if recipe.patience and (risk := self._held_out_risk(model, tokens, run, processes)) < lowest:
                    lowest, best_epoch = risk, epoch
                    best = [parameter.detach().to("cpu", copy=True) for parameter in learner.parameters]
                if epoch - best_epoch == recipe.patience:
                    break
        for parameter, values in zip(learner.parameters, best, strict=False):  # none without early stopping
            parameter.detach().copy_(values)
        model.model.eval().zero_grad()

    def _held_out_risk(self, model: TextModel, tokens: Tokens, run: Run, processes: Processes) -> float:
        """Cross entropy, with the rows weighted as the method weights its training rows."""
        held_out = self.validation
        scores = _scores(model, tokens.take(slice(-len(held_out.y), None)), processes)
        weights = self.methods[run.method].row_weights(held_out.y, held_out.z, run.seed)
        return float(np.average(-scores[np.arange(len(scores)), held_out.y], weights=weights))


def fine_tune(
    recipe: Recipe, labels: Sequence[str], texts: Sequence[Text], seed: int, processes: Processes, *, y: Any
) -> TextModel:
    """One model by plain ERM, which needs neither Z nor held-out rows. ``y`` holds codes of ``labels``."""
    train = Split(texts, y, np.zeros(len(y), int))
    start = Checkpoint.load(recipe, labels, train)
    fitter = Fitter(start, replace(recipe, patience=None), {ERM: METHODS[ERM]}, train, train, {})
    return fitter.fit(Run(ERM, 0, seed), processes)[0]


def versions() -> dict[str, str]:
    packages = ("cfinv", "torch", "transformers", "tokenizers", "accelerate", "numpy")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


def batch_loss(
    objective: Callable[[Batch], Tensor], examples: Examples, batch: np.ndarray, device: torch.device
) -> Callable[[Outputs], Tensor]:
    """``objective`` as a function of the outputs on the rows ``batch`` and then on any counterfactuals."""
    y, z = sent(examples.y[batch], device), sent(examples.z[batch], device)
    weights = sent(examples.weights[batch].astype(np.float32), device)

    def loss(outputs: Outputs) -> Tensor:
        own, *paired = outputs["logits"].log_softmax(-1).split(len(batch))
        hidden = {name: states[: len(batch)] for name, states in outputs.items()}
        return objective(Batch(own, y, z, weights, hidden, *paired))

    return loss


def _scores(model: TextModel, tokens: Tokens, processes: Processes) -> np.ndarray:
    distinct, inverse = tokens.distinct()
    scores = processes.shared_out(lambda rows: model.log_probabilities(distinct.take(rows)), len(distinct))
    return scores.astype(np.float32)[inverse]
