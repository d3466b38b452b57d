"""The two graphs of Figure 1 of Veitch et al. (2021), with binary or continuous inputs.

W is the part of the input that Z does not reach, A the part that only Z drives, and B the part tied to both.
"""

from fractions import Fraction
from typing import Any

from cfinv.errors import unknown
from scm.core.equations import Invertible
from scm.core.noise import as_probability
from scm.core.roles import Roles
from scm.model import SCM

GRAPHS = ("anti-causal", "causal")
_FAIR = (Fraction(1, 2), Fraction(1, 2))


def bit(chance: Any) -> list[Any]:
    """Noise that is 1 with probability ``chance``."""
    probability = as_probability(chance)
    return [1 - probability, probability]


def _association(
    graph: str, confounded: bool, selected: bool, association: Any
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The noise, equations and roles that tie Y to Z. The four values of U name the pairs (y, z)."""
    if graph not in GRAPHS:
        raise unknown("graph", graph, GRAPHS)
    differ, agree = bit(association)
    selection = [[agree, differ], [differ, agree]] if selected else None
    roles = {"y": "Y", "z": "Z", "confounder": "U" if confounded else None, "selection": selection}
    if not confounded:
        return {"Z": _FAIR} | ({"Y": _FAIR} if graph == "anti-causal" else {}), {}, roles
    noise = {"U": [agree / 2, differ / 2, differ / 2, agree / 2]}
    if graph == "anti-causal":
        return noise, {"Y": "U // 2", "Z": "U % 2"}, roles
    return noise | {"FromU": _FAIR}, {"Z": "U % 2"}, roles


def figure1(
    graph: str,
    *,
    confounded: bool = False,
    selected: bool = False,
    purely_spurious: bool = True,
    association: Any = "9/10",
    label_noise: Any = "1/4",
    proxy_noise: Any = "1/20",
) -> SCM:
    """A binary model of the anti-causal or the causal graph.

    In the confounded causal graph, half of the units take their label from U, which is additive.

    Args:
        graph: "anti-causal" or "causal".
        confounded: Whether Y and Z have a common cause U.
        selected: Whether units are selected on Y and Z.
        purely_spurious: If False, the input has a part B that tells more about Y than W and Z do.
        association: How often the confounder, and selection, each favour Y = Z.
        label_noise: How often W and Y disagree along their edge.
        proxy_noise: How often A differs from Z.

    Returns:
        The model, with its roles.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Figure 1.
    """
    noise, equations, roles = _association(graph, confounded, selected, association)
    noise |= {"NA": bit(proxy_noise)} | ({} if purely_spurious else {"NB": bit(label_noise)})
    equations["A"] = "Z ^ NA"
    if graph == "anti-causal":
        noise["NW"] = bit(label_noise)
        equations |= {"W": "Y ^ NW"} | ({} if purely_spurious else {"B": "(Y & Z) ^ NB"})
    else:
        noise |= {"W": _FAIR, "NY": bit(label_noise)} | ({} if purely_spurious else {"FromB": bit("1/3")})
        label = "W ^ NY" if purely_spurious else "(B if FromB else W) ^ NY"
        equations |= {} if purely_spurious else {"B": "Z and not NB"}
        equations["Y"] = f"U // 2 if FromU else {label}" if confounded else label
    return SCM(noise, equations, Roles(x=["W", "A"] if purely_spurious else ["W", "A", "B"], **roles))


def continuous_figure1(
    graph: str,
    *,
    confounded: bool = False,
    selected: bool = False,
    nonlinear: bool = False,
    association: Any = "9/10",
    dimensions: int = 2,
    signal: float = 1.0,
    proxy_signal: float = 2.0,
) -> SCM:
    """A purely spurious model with binary Y and Z, whose inputs W and A are vectors with Gaussian noise.

    Args:
        graph: "anti-causal" or "causal".
        confounded: Whether Y and Z have a common cause U.
        selected: Whether units are selected on Y and Z.
        nonlinear: Whether Y goes with the length of W rather than its direction, and A is bent by sinh.
        association: How often the confounder, and selection, each favour Y = Z.
        dimensions: The length of W, and of A.
        signal: The means of W for the two labels lie ``2 * signal`` standard deviations apart.
        proxy_signal: The same for A and the two values of Z.

    Returns:
        The model, with its roles.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Figure 1.
    """
    import pyro.distributions as dist
    import torch

    noise, equations, roles = _association(graph, confounded, selected, association)
    gaussian = dist.Normal(torch.zeros(dimensions), 1.0).to_event(1)

    def mean(binary: Any, distance: float) -> Any:
        return (2 * binary[..., None] - 1) * distance / dimensions**0.5

    def label(W: Any, NY: Any) -> Any:
        median_square = dimensions * (1 - 2 / (9 * dimensions)) ** 3
        score = ((W**2).sum(-1) - median_square) if nonlinear else W.sum(-1)
        return (2 * signal * score / dimensions**0.5 + NY > 0).long()

    def proxy(Z: Any, NA: Any) -> Any:
        return mean(Z, proxy_signal) + NA

    def confounded_label(W: Any, NY: Any, U: Any, FromU: Any) -> Any:
        return torch.where(FromU == 1, U // 2, label(W, NY))

    def evidence(Y: Any, NW: Any) -> Any:
        return NW * (1 + 2 * signal * Y[..., None]) / 2 if nonlinear else mean(Y, signal) + NW

    bent = Invertible(lambda Z, NA: proxy(Z, NA).sinh(), "NA", lambda A, Z: A.asinh() - proxy(Z, 0))
    noise["NA"], equations["A"] = gaussian, bent if nonlinear else proxy
    if graph == "causal":
        noise |= {"W": gaussian, "NY": dist.Normal(0.0, 1.0)}
        equations["Y"] = confounded_label if confounded else label
    else:
        noise["NW"], equations["W"] = gaussian, evidence
    return SCM(noise, equations, Roles(x=["W", "A"], **roles))
