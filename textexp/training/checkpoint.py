"""The initial checkpoint: the model that every run of a sweep starts from."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from cfinv.alignment import best_fit
from cfinv.answers import Answers
from cfinv.errors import CfinvError
from cfinv.levels import Levels
from textexp.backends.models import TextModel, load_parts, position_limit
from textexp.training.recipe import Recipe
from textexp.training.task import Split

_ROWS_TO_MATCH_LABELS = 1000


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """``model`` has the task's labels. Its ``untrained`` weights are drawn anew for each seed."""

    model: TextModel
    untrained: Sequence[str]
    note: str | None = None

    @classmethod
    def load(cls, recipe: Recipe, labels: Sequence[str], train: Split) -> Self:
        """A fine-tuned classifier keeps its head, with its outputs put in the task's order."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model, tokenizer, untrained = load_parts(recipe.model, "AutoModelForSequenceClassification")
        prefix = f"{model.base_model_prefix}."
        if lacking := [name for name in untrained if name.startswith(prefix) and "pooler" not in name]:
            raise CfinvError(f"{recipe.model} has no usable weights for {lacking[0]}")
        if model.config.is_encoder_decoder:
            raise CfinvError(f"{recipe.model} is an encoder-decoder; training needs an encoder such as BERT")
        is_default = recipe.max_length == Recipe.max_length  # which must suit a model with fewer positions
        max_length = min(recipe.max_length, position_limit(model)) if is_default else recipe.max_length
        start = TextModel(model, tokenizer, max_length)
        order = None if untrained else _best_fit(start, labels, train)
        note = None
        if order is not None:
            pairs = ", ".join(f"{start.labels[at]} as {name}" for at, name in zip(order, labels, strict=True))
            note = f"The starting model keeps its head, and reads {pairs}."
        elif not untrained:
            counts = f"{len(start.labels)} outputs for {len(labels)} labels"
            note = f"The starting model has {counts}, so its last linear map is trained anew."
        if order is not None or len(start.labels) != len(labels):
            untrained = sorted({*untrained, *_refit_head(start, len(labels), order)})
        model.num_labels, model.config.problem_type = len(labels), "single_label_classification"
        model.config.id2label = dict(enumerate(labels))
        model.config.label2id = {name: code for code, name in enumerate(labels)}
        return cls(start, untrained, note)

    def copy(self, seed: int, device: torch.device) -> TextModel:
        model = copy.deepcopy(self.model.model)
        generator = torch.Generator().manual_seed(seed)
        for name in self.untrained:
            if (weights := model.state_dict()[name]).ndim > 1:
                weights.normal_(0, getattr(model.config, "initializer_range", 0.02), generator=generator)
        return TextModel(model.to(device), self.model.tokenizer, self.model.max_length)

    def fingerprint(self) -> str:
        """Of the vocabulary and the trained weights, so that it does not depend on where they came from."""
        digest = hashlib.sha256(repr(sorted(self.model.tokenizer.get_vocab().items())).encode())
        for name, weights in sorted(self.model.model.state_dict().items()):
            if name not in self.untrained:
                digest.update(weights.contiguous().numpy().data)
        return digest.hexdigest()


def _best_fit(tuned: TextModel, labels: Sequence[str], train: Split) -> list[int] | None:
    rows = np.random.default_rng(0).permutation(len(train.y))[:_ROWS_TO_MATCH_LABELS]
    scores = tuned.probabilities([train.texts[row] for row in rows.tolist()])
    answers = Answers(tuned.labels, scores, scores.argmax(1), "probabilities")
    return best_fit(answers, y=Levels("y", train.y[rows], tuple(labels)))


def _refit_head(start: TextModel, labels: int, order: list[int] | None) -> list[str]:
    """Keeps the outputs ``order`` of the last linear map; or blanks it, and names its weights."""
    head = start.network.last_linear()
    head.out_features = labels
    for values in head.parameters():
        values.data = values.data[order] if order else values.new_zeros(labels, *values.shape[1:])
    prefix = next(name for name, module in start.model.named_modules() if module is head)
    return [] if order else [name for name, _ in head.named_parameters(prefix)]
