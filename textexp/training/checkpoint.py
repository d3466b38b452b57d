"""The model that every run of a sweep starts from."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from cfinv.errors import CfinvError
from textexp.backends.models import TextModel, load_parts, position_limit
from textexp.training.recipe import Recipe
from textexp.training.task import Split

_CLASSIFIER = "AutoModelForSequenceClassification"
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
        names = {
            "id2label": dict(enumerate(labels)),
            "label2id": {name: code for code, name in enumerate(labels)},
        }
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            given, tokenizer, missing = load_parts(recipe.model, _CLASSIFIER)
            model, _, untrained = load_parts(
                recipe.model,
                _CLASSIFIER,
                **names,
                problem_type="single_label_classification",
                ignore_mismatched_sizes=True,
            )
        prefix = f"{model.base_model_prefix}."
        if lacking := [name for name in untrained if name.startswith(prefix) and "pooler" not in name]:
            raise CfinvError(f"{recipe.model} has no usable weights for {lacking[0]}")
        if model.config.is_encoder_decoder:
            raise CfinvError(f"{recipe.model} is an encoder-decoder; training needs an encoder such as BERT")
        is_default = recipe.max_length == Recipe.max_length  # which must suit a model with fewer positions
        max_length = min(recipe.max_length, position_limit(model)) if is_default else recipe.max_length
        start = TextModel(model, tokenizer, max_length)
        if missing:
            return cls(start, untrained)
        tuned = TextModel(given, tokenizer, max_length)
        order = _matching_outputs(tuned, labels, train)
        if order is None:
            counts = f"{len(tuned.labels)} outputs for {len(labels)} labels"
            return cls(
                start, untrained, f"The starting model has {counts}, so its last linear map is trained anew."
            )
        old, new = tuned.network.last_linear(), start.network.last_linear()
        new.load_state_dict({name: values[order] for name, values in old.state_dict().items()})
        pairs = ", ".join(
            f"{tuned.labels[output]} as {name}" for output, name in zip(order, labels, strict=True)
        )
        return cls(start, (), f"The starting model keeps its head, and reads {pairs}.")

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


def _matching_outputs(tuned: TextModel, labels: Sequence[str], train: Split) -> Any:
    """The output of ``tuned`` for each label: by name, or else as best fits the training rows."""
    from scipy.optimize import linear_sum_assignment

    by_name = {name.casefold(): output for output, name in enumerate(tuned.labels)}
    if all(name.casefold() in by_name for name in labels):
        return [by_name[name.casefold()] for name in labels]
    if len(tuned.labels) != len(labels):
        return None
    rows = np.random.default_rng(0).permutation(len(train.y))[:_ROWS_TO_MATCH_LABELS]
    fit = np.zeros((len(labels),) * 2)
    np.add.at(fit, train.y[rows], tuned.log_probabilities([train.texts[row] for row in rows]))
    return linear_sum_assignment(fit, maximize=True)[1].tolist()
