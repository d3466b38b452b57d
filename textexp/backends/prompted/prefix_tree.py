"""Running a causal language model on many token sequences, with each shared prefix computed once.

Sorted sequences form a prefix tree. Its nodes are laid end to end in packs, without padding, under a mask by
which a node sees only its ancestors. The keys and values of the last path carry over to the next pack.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch

Ids = tuple[int, ...]
Continuation = tuple[Ids, int]  # a sequence, and how many of its last tokens are to be scored
Scored = Iterator[tuple[Continuation, float]]

_NODES_PER_PACK = {"cpu": 384}
_NODES_PER_PACK_ELSEWHERE = 2048
_ROWS_OF_LOGITS = 256  # each is as long as the vocabulary


def by_tree(model: Any, wanted: Collection[Continuation], budget: int | None = None) -> Scored:
    """Each sequence with the log-probability of its last tokens. A pack has about ``budget`` nodes."""
    from transformers import DynamicCache

    budget = budget or _NODES_PER_PACK.get(model.device.type, _NODES_PER_PACK_ELSEWHERE)
    waiting = sorted(wanted, key=_what_is_read, reverse=True)
    cache = DynamicCache()
    last: Ids = ()
    path = np.zeros(0, int)  # where each token of the last sequence is among the keys
    while waiting:
        # Cached nodes have no logits, so those that are read must be computed again.
        ids, count = waiting[-1]
        kept = min(_shared(last, ids[:-1]), len(ids) - count - 1)
        for layer in cache.layers:
            keep = torch.from_numpy(path[:kept]).to(layer.keys.device)
            layer.keys, layer.values = layer.keys[:, :, keep], layer.values[:, :, keep]
        last, path = ids[:kept], np.arange(kept)
        tokens: list[int] = []
        branches: list[tuple[Continuation, np.ndarray, int]] = []
        read: set[int] = set()
        while waiting:
            ids, count = waiting[-1]
            shared = _shared(last, ids[:-1])
            first_read = len(ids) - count - 1
            is_full = len(tokens) + len(ids) - 1 - shared > budget or len(read) > _ROWS_OF_LOGITS
            is_new_prompt = first_read >= shared
            if branches and ((is_full and is_new_prompt) or (not is_new_prompt and path[first_read] < kept)):
                break
            path = np.append(path[:shared], kept + len(tokens) + np.arange(len(ids) - 1 - shared))
            tokens += ids[shared:-1]
            last = ids[:-1]
            branches.append((waiting.pop(), path, shared))
            read.update(path[first_read:].tolist())
        rows = np.array(sorted(read))
        log_probabilities = _run_pack(model, cache, tokens, branches, kept, rows - kept)
        places = np.concatenate([np.searchsorted(rows, own[-count:]) for (_, count), own, _ in branches])
        targets = [token for (ids, count), *_ in branches for token in ids[-count:]]
        values = iter(log_probabilities[places.tolist(), targets].tolist())
        for each, *_ in branches:
            yield each, sum(next(values) for _ in range(each[1]))


def _run_pack(
    model: Any,
    cache: Any,
    tokens: list[int],
    branches: list[tuple[Continuation, np.ndarray, int]],
    kept: int,
    read: np.ndarray,
) -> torch.Tensor:
    sees = np.zeros((len(tokens), kept + len(tokens)), bool)
    positions = np.zeros(len(tokens), np.int64)
    for _, path, shared in branches:
        new = path[shared:] - kept
        positions[new] = np.arange(shared, len(path))
        sees[np.ix_(new, path)] = np.tri(len(new), len(path), shared, dtype=bool)
    mask = torch.zeros(sees.shape, dtype=model.dtype, device=model.device)
    mask.masked_fill_(torch.from_numpy(~sees).to(model.device), torch.finfo(model.dtype).min)
    logits = model(
        input_ids=torch.tensor([tokens], device=model.device),
        position_ids=torch.from_numpy(positions)[None].to(model.device),
        attention_mask=mask[None, None],
        cache=cache,
        use_cache=True,
        logits_to_keep=torch.from_numpy(read).to(model.device),
    ).logits[0]
    if len(logits) != len(read):
        raise TypeError("the model ignores logits_to_keep")
    return logits.float().log_softmax(-1)


def one_by_one(model: Any, wanted: Collection[Continuation]) -> Scored:
    """The same by the model's ordinary forward pass, which any architecture has."""
    most = max(count for _, count in wanted)
    last: Ids = ()
    for ids, count in sorted(wanted, key=_what_is_read):
        if ids[:-1] != last:
            last = ids[:-1]
            logits = model(input_ids=torch.tensor([last], device=model.device)).logits
            log_probabilities = logits[0, -most:].float().log_softmax(-1)
        yield (ids, count), float(log_probabilities[list(range(-count, 0)), list(ids[-count:])].sum())


def _what_is_read(continuation: Continuation) -> Ids:
    """The last token is only predicted, so labels of one token need no node of their own."""
    return continuation[0][:-1]


def _shared(first: Ids, second: Ids) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))
