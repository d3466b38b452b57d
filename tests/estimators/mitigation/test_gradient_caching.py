from collections import UserDict

import pytest
import torch
from torch.utils import checkpoint

from estimators import GradientCache, forward_in_pieces, penalty


@pytest.mark.parametrize("retain", [False, True])
def test_the_cache_gives_the_gradient_of_one_graph_with_the_same_dropout(retain):
    torch.manual_seed(0)
    x, z, parts = torch.randn(50, 5), torch.arange(50) % 2, torch.randperm(50).split(16)
    model = torch.nn.Sequential(torch.nn.Linear(5, 9), torch.nn.Dropout(), torch.nn.Linear(9, 2))
    torch.manual_seed(1)
    expected = penalty(torch.cat([model(x[rows]) for rows in parts]), z[torch.cat(parts)], bandwidth=1.0)
    gradient = torch.autograd.grad(expected, model[0].weight)[0]
    assert gradient.norm() > 1e-3

    torch.manual_seed(1)
    cache = GradientCache(50)
    for rows in parts:
        cache.run(lambda inputs: {"scores": model(inputs)}, x[rows], rows, retain=retain)
    value = cache.differentiate(lambda outputs: penalty(outputs["scores"], z, bandwidth=1.0))
    for index in range(len(parts)):
        cache.surrogate(index).backward()
    torch.testing.assert_close((value, model[0].weight.grad), (expected, gradient))


def test_the_device_is_found_inside_a_mapping_such_as_a_batch_encoding(monkeypatch):
    """Torch saves the random state of the devices that it finds, which without a GPU only a spy can show."""
    seen, find = [], checkpoint._infer_device_type
    monkeypatch.setattr(checkpoint, "_infer_device_type", lambda *given: seen.extend(given) or find(*given))
    x = torch.ones(4, 2)
    forward_in_pieces(lambda inputs: inputs["x"] * 2, [UserDict(x=x)])
    assert any(each is x for each in seen)
