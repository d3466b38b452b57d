import random
from fractions import Fraction as F

import numpy as np
import pytest
from scipy.optimize import linprog

from cfinv import CfinvError
from scm.exact.lp import Infeasible, Optimum, Polytope, minimise


def assert_proved(result, c, a, b):
    """Check the certificate with Python's own fractions."""
    a, b, c = (np.array(part, dtype=object) for part in (a, b, c))
    if isinstance(result, Infeasible):
        y = np.array(result.certificate)
        assert (y @ a <= 0).all() and y @ b > 0
    else:
        x, y = np.array(result.primal), np.array(result.dual)
        assert (x >= 0).all() and (a @ x == b).all() and (y @ a <= c).all()
        assert c @ x == y @ b == result.value


def random_program(rng, number):
    """A bounded program, often degenerate, with one redundant row; some are infeasible."""
    m, n = rng.randint(1, 5), rng.randint(2, 9)
    a = [[1] * n] + [[number() for _ in range(n)] for _ in range(m)]
    a.append([p - q for p, q in zip(a[0], a[1], strict=True)])
    x = [abs(number()) * rng.randint(0, 1) for _ in range(n)]
    b = [sum(p * q for p, q in zip(row, x, strict=True)) for row in a]
    b[rng.randrange(len(b))] += number() * (rng.random() < 0.3)
    return [number() for _ in range(n)], a, b


def test_agrees_with_scipy_on_ordinary_programs():
    rng, kinds = random.Random(0), set()
    for _ in range(100):
        c, a, b = random_program(rng, lambda: F(rng.randint(-3, 3), rng.randint(1, 3)))
        result, reference = minimise(c, a, b), linprog(c, A_eq=a, b_eq=b)
        assert_proved(result, c, a, b)
        assert reference.success == isinstance(result, Optimum)
        assert not reference.success or result.value == pytest.approx(reference.fun)
        kinds.add(type(result))
    assert kinds == {Optimum, Infeasible}


@pytest.mark.parametrize("exponent", [9, 30, 400])
def test_stays_exact_where_floats_mislead(exponent):
    rng = random.Random(exponent)

    def number():
        return rng.randint(-1, 1) + rng.randint(-2, 2) * F(10) ** rng.choice(
            [-exponent, -exponent, 0, exponent]
        )

    for _ in range(60):
        c, a, b = random_program(rng, number)
        assert_proved(minimise(c, a, b), c, a, b)


def test_differences_below_rounding_decide():
    tiny = F(1, 10**40)
    assert minimise([1, 1 - tiny], [[1, 1]], [1]).primal == (0, 1)
    assert minimise([1 - tiny, 1], [[1, 1]], [1]).primal == (1, 0)
    assert isinstance(minimise([0, 0], [[1, 1], [1, 0]], [1, 1 + tiny]), Infeasible)


def test_exact_steps_alone_solve_beales_cycling_example(monkeypatch):
    monkeypatch.setattr(Polytope, "_proposed_basis", lambda self, cost: [0, 1, 2])
    a = [[1, 0, 0, F(1, 4), -8, -1, 9], [0, 1, 0, F(1, 2), -12, F(-1, 2), 3], [0, 0, 1, 0, 0, 1, 0]]
    assert minimise([0, 0, 0, F(-3, 4), 20, F(-1, 2), 6], a, [0, 0, 1]).value == F(-5, 4)


def test_one_polytope_serves_several_objectives():
    polytope = Polytope(np.array([[1, 1, 1], [1, 0, 0]]), [1, F(1, 3)])
    assert [polytope.minimise(c).value for c in ([0, 1, 0], [0, -1, 0], [3, 0, 0])] == [0, F(-2, 3), 1]


def test_unbounded_is_an_error():
    with pytest.raises(CfinvError, match="unbounded"):
        minimise([-1, 0], [[1, -1]], [0])
