"""Methods x strengths x seeds, trained as one batched network.

Every model keeps its own weights and its own Adam moments, and the loss is their sum, so each ends as it
would alone. Within a seed the models share their starting point and their batches.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from cfinv.progress import progress
from estimators.mitigation.methods import Batch, Method
from estimators.sweeps.runs import Run, Trained
from estimators.tabular.batches import TrainingSet, steps
from estimators.tabular.networks import Fitted, Network, forward

Setting = tuple[Method, float]

HONOURED = ("row_weights", "objective")  # and "needs_pairs", where the training sets have counterfactuals


def train_runs(
    methods: Mapping[str, Method],
    sets: Sequence[TrainingSet],
    network: Network,
    labels: int | None,
    inputs: Mapping[str, Any],
    runs: Sequence[Run],
) -> Iterator[Trained]:
    """Each run on the set of its seed, with its predictions on ``inputs``. They share the time equally."""
    settings = list(dict.fromkeys((run.method, run.strength) for run in runs))
    start = time.perf_counter()
    grid = fit_grid(sets, [(methods[name], strength) for name, strength in settings], network, labels)
    seconds = (time.perf_counter() - start) / len(settings) / len(sets)
    for run in progress(runs, "scoring"):
        fit = grid[settings.index((run.method, run.strength))][run.seed]
        yield Trained(run, {name: fit(x) for name, x in inputs.items()}, fit.train_rows, seconds)


def fit_grid(
    sets: Sequence[TrainingSet], settings: Sequence[Setting], network: Network, labels: int | None
) -> list[list[Fitted]]:
    """For each setting, its model on each training set. ``labels`` is None for a regression."""
    levels = 0 if sets[0].z.dtype.kind == "f" else max(int(rows.z.max()) for rows in sets) + 1
    methods, sizes, objectives = [], [], []  # neighbouring settings of one method are scored in one call
    for method, group in groupby(settings, key=lambda setting: setting[0]):
        strengths = torch.tensor([[float(strength)] for _, strength in group])
        methods.append(method)
        sizes.append(len(strengths))
        objectives.append(method.objective(strengths, labels or 0, levels))
    weights = [np.stack([s.row_weights(method) for method in methods]) for s in sets]

    initial = [network.initial(sets[0].x.shape[1], labels or 1, rows.seed) for rows in sets]
    parameters = [
        torch.tensor(np.stack(part), dtype=torch.float32).repeat(len(settings), 1, 1, 1).requires_grad_()
        for layer in zip(*initial, strict=True)
        for part in zip(*layer, strict=True)
    ]

    def outputs(parts: Sequence[Tensor], columns: Tensor) -> Tensor:
        values = forward(list(zip(parts[::2], parts[1::2], strict=True)), columns)
        return (values.log_softmax(-2) if labels else values).mT

    descend = _adam(parameters, network.weight_decay)
    batches = steps(sets, weights, network.batch_size)
    with torch.enable_grad():
        for done, step in zip(progress(range(network.steps), "training"), batches, strict=False):
            losses = []
            for block, factual in enumerate(outputs(parameters, step.columns).split(sizes)):
                other = None
                if methods[block].needs_pairs and step.counterfactual is not None:
                    other = outputs([part.split(sizes)[block] for part in parameters], step.counterfactual)
                batch = Batch(factual, step.y, step.z, step.weights[block], counterfactual=other)
                losses.append(objectives[block](batch))
            rate = network.learning_rate * (1 + math.cos(math.pi * done / network.steps)) / 2
            descend(torch.cat(losses).sum(), rate)

    trained = [part.detach().double().numpy() for part in parameters]
    layers = list(zip(trained[::2], trained[1::2], strict=True))
    rows = np.repeat(np.count_nonzero(weights, axis=-1).T, sizes, axis=0).tolist()  # (settings, seeds)
    return [
        [Fitted([(w[k, s], b[k, s]) for w, b in layers], bool(labels), n) for s, n in enumerate(by_seed)]
        for k, by_seed in enumerate(rows)
    ]


def _adam(parameters: list[Tensor], weight_decay: float) -> Callable[[Tensor, float], None]:
    """Torch's fused step without its optimiser class, which takes a second to import the compiler."""
    means, squares = ([torch.zeros_like(part) for part in parameters] for _ in range(2))
    counts = [torch.zeros(()) for _ in parameters]
    step = partial(adam, beta1=0.9, beta2=0.99, eps=1e-8, fused=True, amsgrad=False, maximize=False)

    @torch.no_grad()
    def descend(loss: Tensor, rate: float) -> None:
        gradients = [part.contiguous() for part in torch.autograd.grad(loss, parameters)]
        step(parameters, gradients, means, squares, [], counts, lr=rate, weight_decay=weight_decay)

    return descend
