"""One forward pass for every encoder: packed where the architecture is known, and stock otherwise."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from cfinv.errors import CfinvError
from textexp.backends import packed
from textexp.backends.architectures import recognise
from textexp.backends.micro_batches import MicroBatch

Outputs = dict[str, Tensor]


class ForwardPass:
    """Calling it on a piece gives these outputs, by name, with one row a sequence.

    ``logits``    (rows, labels)
    ``features``  (rows, width): the input of the last linear map
    ``vector``    (rows, hidden): the last layer's output at the first token, or at the positions ``at``
    ``first``     (rows, layers, hidden): each layer's output at the first token
    ``mean``      (rows, layers, hidden): each layer's input, averaged over tokens; depth 0 is the embeddings
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.architecture = recognise(model)

    def __call__(self, piece: MicroBatch, wanted: Collection[str], at: Tensor | None = None) -> Outputs:
        run = self._stock if self.architecture is None else self._packed
        with self._recording_features("features" in wanted) as features:
            outputs = run(piece, wanted, torch.zeros_like(piece.firsts) if at is None else at)
        if features:
            outputs["features"] = torch.cat(features)
        return {name: outputs[name].float() for name in wanted}

    def last_linear(self) -> nn.Linear:
        """The map from features to logits."""
        body = set(self.model.base_model.modules())
        maps = [
            module for module in self.model.modules() if isinstance(module, nn.Linear) and module not in body
        ]
        if not maps or maps[-1].out_features != self.model.config.num_labels:
            raise CfinvError(f"{type(self.model).__name__} does not end in a linear map to its labels")
        return maps[-1]

    @contextmanager
    def _recording_features(self, wanted: bool) -> Iterator[list[Tensor]]:
        seen: list[Tensor] = []
        if not wanted:
            yield seen
            return
        with self.last_linear().register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            yield seen

    def _packed(self, piece: MicroBatch, wanted: Collection[str], at: Tensor) -> Outputs:
        assert self.architecture is not None
        states, vector = packed.encode(self.architecture, piece, piece.firsts + at)
        outputs = {"vector": vector}
        if "logits" in wanted or "features" in wanted:
            outputs["logits"] = self.architecture.head(vector[:, None])
        if "first" in wanted:
            outputs["first"] = torch.stack(
                [*(state.index_select(0, piece.firsts) for state in states[1:]), vector], 1
            )
        if "mean" in wanted:
            masks = piece.blocks(piece.real)
            means = [torch.cat(list(map(_token_mean, piece.blocks(state), masks))) for state in states]
            outputs["mean"] = torch.stack(means, 1)
        return outputs

    def _stock(self, piece: MicroBatch, wanted: Collection[str], at: Tensor) -> Outputs:
        fields = {"input_ids": piece.ids, "attention_mask": piece.real.long(), "token_type_ids": piece.types}
        if getattr(self.model.config, "pad_token_id", None) is None:  # such models take one text at a time
            piece = replace(
                piece, shapes=tuple((1, length) for count, length in piece.shapes for _ in range(count))
            )
        blocks = {name: piece.blocks(field) for name, field in fields.items() if field is not None}
        parts = [
            self._stock_block({name: block[index] for name, block in blocks.items()}, wanted, positions)
            for index, positions in enumerate(at.split([sequences for sequences, _ in piece.shapes]))
        ]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _stock_block(self, inputs: dict[str, Tensor], wanted: Collection[str], at: Tensor) -> Outputs:
        rows = torch.arange(len(at), device=at.device)
        needs_states = not {"vector", "first", "mean"}.isdisjoint(wanted)
        result = self.model(**inputs, output_hidden_states=needs_states)
        outputs = {"logits": result.logits} if "logits" in wanted else {}
        if needs_states:
            states = getattr(result, "hidden_states", None)
            if states is None:
                raise CfinvError(
                    f"{type(self.model).__name__} gives no hidden states; use an encoder such as BERT"
                )
            outputs["vector"] = states[-1][rows, at]
            if "first" in wanted:
                outputs["first"] = torch.stack([state[rows, at] for state in states[1:]], 1)
            if "mean" in wanted:
                outputs["mean"] = torch.stack(
                    [_token_mean(state, inputs["attention_mask"]) for state in states[:-1]], 1
                )
        return outputs


def _token_mean(states: Tensor, real: Tensor) -> Tensor:
    shares = (real / real.sum(1, keepdim=True)).to(states.dtype)
    return (shares[:, None] @ states)[:, 0]
