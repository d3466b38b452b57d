import dataclasses

import numpy as np
import pytest
import torch

from estimators.mitigation.methods import METHODS, Batch
from estimators.tabular.batches import TrainingSet
from estimators.tabular.grid import fit_grid
from estimators.tabular.networks import Network

SETTINGS = [(method, strength) for method in METHODS.values() for strength in method.strengths[:2] or [0.0]]


def training_set(seed, discrete=False):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, 300)
    z = (random.random(300) < (y + 1) / 4).astype(int)
    stable = y + (random.integers(0, 2, 300) if discrete else random.normal(size=300))
    return TrainingSet(np.column_stack([stable, z]) * 1.0, y, z, seed, np.column_stack([stable, 1 - z]) * 1.0)


def test_each_model_of_the_grid_ends_as_it_would_alone():
    sets, network = [training_set(0), training_set(1)], Network(steps=12, batch_size=64)
    grid = fit_grid(sets, SETTINGS, network, 3)
    for setting, models in zip(SETTINGS, grid, strict=True):
        ((alone,),) = fit_grid(sets[1:], [setting], network, 3)
        np.testing.assert_allclose(models[1](sets[0].x), alone(sets[0].x), atol=2e-4)
        assert models[1].train_rows == alone.train_rows
    assert len({models[0](sets[0].x).tobytes() for models in grid}) == len(SETTINGS)


def test_counting_distinct_rows_gives_the_whole_samples_gradient():
    sets, network = [training_set(seed, discrete=True) for seed in (0, 1)], Network(steps=12, batch_size=64)
    counted = fit_grid(sets, SETTINGS, network, 3)
    whole = fit_grid(sets, SETTINGS, dataclasses.replace(network, batch_size=300), 3)
    for first, second in zip(counted, whole, strict=True):
        np.testing.assert_allclose(first[1](sets[0].x), second[1](sets[0].x), atol=2e-4)


@pytest.mark.parametrize("name", ["none", "conditional"])
def test_against_a_plain_torch_loop(name):
    rows, network = training_set(0), Network(hidden=(5,), steps=20, batch_size=300)
    plain = torch.nn.Sequential(torch.nn.Linear(2, 5), torch.nn.ReLU(), torch.nn.Linear(5, 3)).double()
    for layer, (weights, biases) in zip(plain[::2], network.initial(2, 3, 0), strict=True):
        layer.weight.data, layer.bias.data = torch.tensor(weights), torch.tensor(biases[:, 0])
    optimiser = torch.optim.Adam(plain.parameters(), 0.03, (0.9, 0.99), weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 20)
    x, y, z = map(torch.tensor, (rows.x, rows.y, rows.z))
    for _ in range(20):
        optimiser.zero_grad()
        METHODS[name].objective(8.0, 3, 2)(Batch(plain(x).log_softmax(1), y, z, torch.ones(300))).backward()
        optimiser.step()
        schedule.step()
    ((ours,),) = fit_grid([rows], [(METHODS[name], 8.0)], network, 3)
    np.testing.assert_allclose(ours(rows.x), plain(x).log_softmax(1).detach(), atol=2e-4)
