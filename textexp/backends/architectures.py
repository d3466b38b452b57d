"""The one place that knows about architectures: where they keep their modules, and which ignore padding.

Any other model, and any that its user has changed, is called as it is and without padding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_ROBERTAS = ("roberta", "xlm-roberta", "camembert")
# A test shows for each that padding on the right changes no output. In others it may: ConvBERT convolves over
# the padding, and FNet has no mask at all.
IGNORE_PADDING = (
    *("bert", "distilbert", "electra", *_ROBERTAS, "albert", "deberta", "deberta-v2", "modernbert", "mpnet"),
    *("gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3"),
)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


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


def allow_packing(model: Any) -> Any:
    """Mark ``model``, and so its copies, as loaded by cfinv. A user's object keeps its forward pass."""
    model.base_model.cfinv_may_pack = True
    return model


def is_stock(model: Any) -> bool:
    """Whether all of its code is transformers' or torch's: no subclass, hook or replaced ``forward``."""
    code = [hook for name in _HOOKS for hook in getattr(nn.modules.module, f"_global{name}").values()]
    for module in model.modules():
        code += [type(module), module.forward]
        code += [hook for name in _HOOKS for hook in vars(module)[name].values()]
    homes = (str(getattr(each, "__module__", "")) for each in code)
    return all(home.startswith(("transformers.", "torch.nn.")) for home in homes)


def recognise(model: Any) -> Architecture | None:
    """The modules of a stock BERT, DistilBERT, ELECTRA or RoBERTa that may be packed; otherwise None."""
    config, base = model.config, model.base_model
    may_pack = hasattr(base, "cfinv_may_pack") and model.dtype == torch.float32
    if not may_pack or getattr(config, "is_decoder", False):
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
