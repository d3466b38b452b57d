"""The one place that knows where an architecture keeps its modules. Those not named here run unchanged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

_ROBERTAS = ("roberta", "xlm-roberta", "camembert")


@dataclass(frozen=True)
class Layer:
    """The modules of a transformer layer that normalises after each residual sum."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: nn.Dropout
    merge: nn.Linear
    merge_dropout: nn.Dropout | None
    merge_norm: nn.Module
    expand: nn.Linear
    activation: Callable[[Tensor], Tensor]
    contract: nn.Linear
    contract_dropout: nn.Dropout
    contract_norm: nn.Module


@dataclass(frozen=True)
class Architecture:
    """A model's own modules. ``head`` maps (rows, 1, hidden) first-token vectors to logits."""

    embeddings: Any
    project: Callable[[Tensor], Tensor]
    layers: list[Layer]
    heads: int
    head: Callable[[Tensor], Tensor]


def recognise(model: Any) -> Architecture | None:
    """The modules of an unmodified BERT, DistilBERT, ELECTRA or RoBERTa; None for any other model."""
    config, base = model.config, model.base_model
    is_stock = all(
        type(module).__module__.startswith(("transformers.", "torch.nn.")) for module in model.modules()
    )
    if not is_stock or getattr(config, "is_decoder", False):
        return None
    if config.model_type == "distilbert":
        layers = [_distilbert_layer(layer) for layer in base.transformer.layer]
    elif config.model_type in ("bert", "electra", *_ROBERTAS):
        layers = [_bert_layer(layer) for layer in base.encoder.layer]
    else:
        return None

    project = getattr(base, "embeddings_project", nn.Identity())
    return Architecture(base.embeddings, project, layers, config.num_attention_heads, partial(_head, model))


def _head(model: Any, first: Tensor) -> Tensor:
    if model.config.model_type == "bert":
        return model.classifier(model.dropout(model.base_model.pooler(first)))
    if model.config.model_type == "distilbert":
        return model.classifier(model.dropout(model.pre_classifier(first[:, 0]).relu()))
    return model.classifier(first)


def _bert_layer(layer: Any) -> Layer:
    attention, merge, feed = layer.attention.self, layer.attention.output, layer.intermediate
    return Layer(
        *(attention.query, attention.key, attention.value, attention.dropout),
        *(merge.dense, merge.dropout, merge.LayerNorm),
        *(feed.dense, feed.intermediate_act_fn),
        *(layer.output.dense, layer.output.dropout, layer.output.LayerNorm),
    )


def _distilbert_layer(layer: Any) -> Layer:
    attention, feed = layer.attention, layer.ffn
    return Layer(
        *(attention.q_lin, attention.k_lin, attention.v_lin, attention.dropout),
        *(attention.out_lin, None, layer.sa_layer_norm),
        *(feed.lin1, feed.activation),
        *(feed.lin2, feed.dropout, layer.output_layer_norm),
    )
