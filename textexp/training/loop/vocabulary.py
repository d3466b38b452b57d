"""Training only the word embeddings that a corpus uses.

The other rows get no gradient and no weight decay, so neither SGD nor AdamW would move them; yet in a small
model, visiting them is most of the optimiser's work.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from textexp.backends.forward import ForwardPass
from textexp.backends.tokens import Tokens


@contextmanager
def used_rows_only(network: ForwardPass, tokens: Tokens) -> Iterator[Tokens]:
    """Within the block the model has a smaller table, and the tokens yielded are numbered for it."""
    table = network.model.get_input_embeddings()
    if network.architecture is None or type(table) is not nn.Embedding or not table.weight.requires_grad:
        yield tokens
        return
    is_used = np.bincount(tokens.ids, minlength=table.num_embeddings) > 0
    is_used[: max(tokens.pad_id, table.padding_idx or 0) + 1] = True  # padding keeps its number
    used = torch.from_numpy(np.flatnonzero(is_used)).to(table.weight.device)
    rows = table.weight.detach()[used]
    small = nn.Embedding.from_pretrained(
        rows, freeze=False, padding_idx=table.padding_idx, sparse=rows.is_cpu
    )
    network.model.set_input_embeddings(small)
    try:
        yield replace(tokens, ids=(is_used.cumsum() - 1).astype(np.int32)[tokens.ids])
    finally:
        table.weight.detach().index_copy_(0, used, small.weight.detach())
        network.model.set_input_embeddings(table)
