import numpy as np
import pytest
import torch

from cfinv import CfinvError
from estimators.mitigation.methods import METHODS, Batch, GroupDRO, Pairing, Reweighting, Subsampling, resolve


def cells(counts):
    """Y and z with counts[y][z] rows in each cell."""
    pairs = [(y, z) for (y, z), count in np.ndenumerate(counts) for _ in range(count)]
    return tuple(np.array(pairs).T)


def table(y, z, weights):
    totals = np.zeros((y.max() + 1, z.max() + 1))
    np.add.at(totals, (y, z), weights)
    return totals


def batch(*grid, n=40, device="cpu"):
    random = torch.Generator().manual_seed(0)
    outputs, other = torch.randn(2, *grid, n, 3, generator=random).to(device).log_softmax(-1)
    y, z = (torch.randint(low, 3, (n,), generator=random).to(device) for low in (0, -1))
    return Batch(outputs, y, z, torch.rand(n, generator=random).to(device), counterfactual=other)


def dense_mmd2(a, b):
    def kernel(p, q):
        return torch.exp(-torch.cdist(p.double(), q.double()).square() / 200).mean()

    return kernel(a, a) + kernel(b, b) - 2 * kernel(a, b)


def test_objectives_are_cross_entropy_plus_the_papers_penalties():
    outputs, y = batch().outputs, batch().y
    z = torch.arange(40) % 2
    given = Batch(outputs, y, z, torch.ones(40))
    task = torch.nn.functional.nll_loss(outputs, y)
    expected = {
        "none": 0,
        "marginal": dense_mmd2(outputs[z == 0], outputs[z == 1]),
        "conditional": sum(dense_mmd2(*(outputs[(y == k) & (z == j)] for j in (0, 1))) for k in range(3)),
    }
    for name, dependence in expected.items():
        torch.testing.assert_close(
            METHODS[name].objective(50.0, 3, 2)(given), (task + 50 * dependence).float()
        )


@pytest.mark.parametrize("name", METHODS)
def test_a_grid_gives_each_model_its_own_objective(name):
    grid, strengths = batch(3), torch.tensor([0.5, 1.0, 4.0])
    together = METHODS[name].objective(strengths, 3, 3)
    alone = [METHODS[name].objective(float(strength), 3, 3) for strength in strengths]
    for _ in range(3):
        singles = [
            loss(Batch(grid.outputs[k], grid.y, grid.z, grid.weights, counterfactual=grid.counterfactual[k]))
            for k, loss in enumerate(alone)
        ]
        torch.testing.assert_close(together(grid), torch.stack(singles))


@pytest.mark.parametrize("name", METHODS)
def test_no_objective_reads_a_value_back(name):
    """Tensors on the meta device have no values, so a host synchronisation would raise."""
    assert METHODS[name].objective(1.0, 3, 3)(batch(device="meta")).shape == ()


@pytest.mark.parametrize("name", METHODS)
def test_a_row_of_weight_zero_is_padding(name):
    whole = batch()
    weights = whole.weights * (torch.arange(40) < 30)
    padded = Batch(whole.outputs, whole.y, whole.z, weights, counterfactual=whole.counterfactual)
    parts = (whole.outputs, whole.y, whole.z, weights)
    cut = Batch(*(part[:30] for part in parts), counterfactual=whole.counterfactual[:30])
    torch.testing.assert_close(*(METHODS[name].objective(2.0, 3, 3)(given) for given in (padded, cut)))


def test_reweighting_gives_the_product_of_the_margins():
    counts = np.array([[50, 5, 5], [10, 20, 10]])
    y, z = cells(counts)
    weights = Reweighting().row_weights(np.append(y, 1), np.append(z, -1), 0)
    np.testing.assert_allclose(table(y, z, weights[:-1]), np.outer(counts.sum(1), counts.sum(0)) / 100)
    assert weights[-1] == 1


def test_reweighting_keeps_the_labels_shares_when_a_cell_is_empty():
    y, z = cells(np.array([[30, 0], [10, 60]]))
    np.testing.assert_allclose(table(y, z, Reweighting().row_weights(y, z, 0)), [[30, 0], [28, 42]])


def test_subsampling_keeps_the_rarest_cell_whole():
    y, z = cells(np.array([[90, 10], [10, 90]]))
    kept = [Subsampling().row_weights(y, z, seed) for seed in (0, 0, 1)]
    assert table(y, z, kept[0]).tolist() == [[10, 10], [10, 10]]
    assert (kept[0] == kept[1]).all() and (kept[0] != kept[2]).any()


def test_group_dro_follows_the_exponentiated_gradient():
    losses = torch.tensor([0.2, 0.4, 1.0, 2.0])
    outputs = torch.stack([-losses, -losses], -1)
    given = Batch(outputs, torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1]), torch.ones(4))
    objective, shares = GroupDRO().objective(0.5, 2, 2), torch.full((4,), 0.25)
    for _ in range(30):
        shares = shares * torch.exp(0.5 * losses)
        shares /= shares.sum()
        torch.testing.assert_close(objective(given), shares @ losses)
    assert objective(given).item() == pytest.approx(2.0, rel=1e-4)


@pytest.mark.parametrize("name", ["marginal", "conditional", "group-dro"])
def test_rows_of_unknown_z_count_in_the_task_loss_only(name):
    some = batch()
    unknown = Batch(some.outputs, some.y, torch.full((40,), -1), some.weights)
    torch.testing.assert_close(METHODS[name].objective(9.0, 3, 3)(unknown), some.mean(some.losses))


def test_pairing_needs_pairs():
    some = batch()
    with pytest.raises(CfinvError, match="counterfactual"):
        Pairing().objective(1.0, 3, 3)(Batch(some.outputs, some.y, some.z, some.weights))


@pytest.mark.parametrize(
    ("names", "message"),
    [(["conditonal"], "did you mean 'conditional'"), (["none"] * 2, "twice"), ([], "no")],
)
def test_bad_method_names(names, message):
    with pytest.raises(CfinvError, match=message):
        resolve(names)
