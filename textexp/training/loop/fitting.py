"""Training and scoring one model of a sweep."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cfinv.errors import CfinvError
from cfinv.progress import progress
from estimators.mitigation.methods import Batch, Method
from estimators.mitigation.screening import Screening
from estimators.sweeps.runs import Run, Trained
from textexp.backends.forward import Outputs
from textexp.backends.micro_batches import sent
from textexp.backends.models import TextModel
from textexp.backends.tokens import Tokens
from textexp.training.checkpoint import Start
from textexp.training.loop.batches import Batches
from textexp.training.loop.optimiser import ScheduledOptimiser
from textexp.training.loop.processes import Processes
from textexp.training.loop.vocabulary import used_rows_only
from textexp.training.methods import Examples, TextMethod
from textexp.training.recipe import Recipe
from textexp.training.screens import giveaway_words, without_words
from textexp.training.task import Task


@dataclass(frozen=True, eq=False)
class Tokenised:
    """The task as one tokenizer reads it.

    ``learning`` holds the training texts, then their counterfactuals if a method needs them, then the
    validation texts if training stops early. ``scored`` holds the task's ``scored_texts`` end to end.
    """

    tokenizer: Any
    learning: Tokens
    scored: Tokens


@dataclass(frozen=True, eq=False)
class Fitter:
    """What the runs of a sweep share. The task is tokenised once for each set of words that is skipped."""

    task: Task
    recipe: Recipe
    start: Start
    methods: Mapping[str, Method]
    screened: Mapping[str, tuple[str, ...]]
    tokenised: Mapping[tuple[str, ...], Tokenised]

    @classmethod
    def prepare(cls, task: Task, recipe: Recipe, start: Start, methods: Mapping[str, Method]) -> Self:
        train = task.train
        Batches(train.y, train.z, recipe, seed=0)  # so that a bad batch size is refused before any run
        texts = [train.texts]
        if paired := [name for name, method in methods.items() if method.needs_pairs]:
            if train.counterfactuals is None:
                raise CfinvError(f"the method {paired[0]!r} needs a counterfactual of each training text")
            texts.append(train.counterfactuals)
        texts += [task.validation.texts] if recipe.patience else []
        screened = {
            name: tuple(giveaway_words(method, train.texts, train.y, train.z))
            for name, method in methods.items()
            if isinstance(method, Screening)
        }
        tokenised = {}
        for words in {(), *screened.values()}:
            reader = TextModel(
                start.model.model, without_words(start.model.tokenizer, words), start.model.max_length
            )
            learning, scored = (
                reader.tokenize(chain(*parts)) for parts in (texts, task.scored_texts().values())
            )
            tokenised[words] = Tokenised(reader.tokenizer, learning, scored)
        return cls(task, recipe, start, methods, screened, tokenised)

    def run(self, run: Run, processes: Processes) -> tuple[Trained, TextModel]:
        """The result depends on ``run`` alone, and not on the runs made before it."""
        method, train = self.methods[run.method], self.task.train
        read = self.tokenised[self.screened.get(run.method, ())]
        weights = method.row_weights(train.y, train.z, run.seed)
        rows = np.flatnonzero(weights)
        examples = Examples(read.learning.take(rows), train.y[rows], train.z[rows], weights[rows])
        began = time.perf_counter()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(run.seed)
            model = self.start.copy(run.seed, processes.device)
            model.tokenizer = read.tokenizer
            if isinstance(method, TextMethod):
                method.before(model, examples)
                model = TextModel(model.model, model.tokenizer, model.max_length)  # its modules may be new
            with used_rows_only(model.network, read.learning) as tokens:
                self._learn(model, tokens, rows, examples, run, processes)
            if isinstance(method, TextMethod):
                method.after(model, examples)
                model = TextModel(model.model, model.tokenizer, model.max_length)
        float(next(model.model.parameters()).detach().flatten()[0])  # wait for the device
        seconds = time.perf_counter() - began
        return Trained(run, self._predictions(model, read, processes), len(rows), seconds), model

    def starting_predictions(self, processes: Processes) -> dict[str, np.ndarray]:
        return self._predictions(self.start.copy(0, processes.device), self.tokenised[()], processes)

    def _predictions(self, model: TextModel, read: Tokenised, processes: Processes) -> dict[str, np.ndarray]:
        sizes = {name: len(texts) for name, texts in self.task.scored_texts().items()}
        parts = np.split(_scores(model, read.scored, processes), np.cumsum(list(sizes.values()))[:-1])
        return dict(zip(sizes, parts, strict=True))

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
        objective = method.objective(run.strength, len(self.task.labels), int(self.task.train.z.max()) + 1)
        batches = Batches(examples.y, examples.z, recipe, run.seed)
        if batches.size < processes.count:
            raise CfinvError(f"a batch of {batches.size} rows is too few for {processes.count} processes")
        examples = replace(examples, weights=examples.weights * batches.weights)
        learner = ScheduledOptimiser(model, recipe, processes, len(batches) * recipe.epochs, run.seed)
        stopping = _EarlyStopping(recipe.patience, learner.parameters) if recipe.patience else None
        model.model.train()
        total = None if stopping else learner.steps
        with progress(None, run.key, total, unit="step", disable=processes.index > 0) as bar:
            for _ in range(recipe.epochs):
                for batch in batches:
                    own = rows[batch]
                    read = np.concatenate([own, own + len(self.task.train.y)]) if method.needs_pairs else own
                    loss = batch_loss(objective, examples, batch, processes.device)
                    learner.step(tokens.take(read), ("logits", *method.needs_hidden), loss)
                    bar.update()
                if stopping and stopping.is_done(self._validation_risk(model, tokens, run, processes)):
                    break
        if stopping:
            stopping.restore()
        model.model.eval().zero_grad()

    def _validation_risk(self, model: TextModel, tokens: Tokens, run: Run, processes: Processes) -> float:
        """Cross entropy, with the rows weighted as the method weights its training rows."""
        held_out = self.task.validation
        scores = _scores(model, tokens.take(slice(-len(held_out.y), None)), processes)
        weights = self.methods[run.method].row_weights(held_out.y, held_out.z, run.seed)
        return float(np.average(-scores[np.arange(len(scores)), held_out.y], weights=weights))


def batch_loss(
    objective: Callable[[Batch], Tensor], examples: Examples, batch: np.ndarray, device: torch.device
) -> Callable[[Outputs], Tensor]:
    """``objective`` as a function of the outputs on the rows ``batch`` and then on any counterfactuals."""
    y, z, weights = (
        sent(column[batch], device)
        for column in (examples.y, examples.z, examples.weights.astype(np.float32))
    )

    def loss(outputs: Outputs) -> Tensor:
        own, *paired = outputs["logits"].log_softmax(-1).split(len(batch))
        hidden = {name: states[: len(batch)] for name, states in outputs.items()}
        return objective(Batch(own, y, z, weights, hidden, *paired))

    return loss


def _scores(model: TextModel, tokens: Tokens, processes: Processes) -> np.ndarray:
    distinct, inverse = tokens.distinct()
    scores = processes.shared_out(lambda rows: model.log_probabilities(distinct.take(rows)), len(distinct))
    return scores.astype(np.float32)[inverse]


class _EarlyStopping:
    def __init__(self, patience: int, parameters: Sequence[Tensor]) -> None:
        self.patience, self.parameters = patience, parameters
        self.lowest, self.waited = math.inf, 0
        self.best: list[Tensor] = []

    def is_done(self, risk: float) -> bool:
        self.waited += 1
        if risk < self.lowest:
            self.lowest, self.waited = risk, 0
            self.best = [parameter.detach().to("cpu", copy=True) for parameter in self.parameters]
        return self.waited >= self.patience

    def restore(self) -> None:
        for parameter, values in zip(self.parameters, self.best, strict=False):  # none if it diverged at once
            parameter.detach().copy_(values)
