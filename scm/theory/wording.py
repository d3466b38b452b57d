"""Statements and their verdicts in words, for a reader who has not read the paper."""

import re
from collections.abc import Iterable, Mapping

from scm.core.roles import Roles
from scm.theory.conditions import CONDITIONS
from scm.theory.statements import THEOREMS, Statement

#: Each definition, after the pattern of the words that call for it.
_TERMS = {
    r"nvariant|\bM\b": "A predictor is invariant if changing Z, and nothing else, never changes its output.",
    r"\bM\b": "M, the maximal invariant, is all that an invariant predictor can use of the input.",
    r"[Rr]epair|as printed": (
        "A theorem as printed has the paper's hypotheses. Where that is false, the repaired one adds what it "
        "needs."
    ),
    r"causal": "The graph is anti-causal if the label causes the input, and causal if it is the reverse.",
    r"purely.spurious": "Purely spurious means that X adds nothing about Y once M and Z are known.",
    r"compatible|worst|minimax": (
        "A compatible domain keeps the model and the labels' shares, but links the label to Z differently."
    ),
    r"Q\(|E_Q": "P is a probability in training, and Q one in a compatible domain.",
    r"balanced": "The balanced domain is training, reweighted so that Y is independent of Z.",
    r"\brisk": "A risk is a mean loss, and the worst case is the largest over the compatible domains.",
    r"[Bb]ayes": "The Bayes rule is the best of all predictors, in training unless another domain is named.",
    r"invariant rule": "The invariant rule is the best invariant predictor.",
    r"constant rule": "The constant rule is the best guess without looking at the input.",
    r"minimax": "A minimax rule has the lowest worst-case risk of all predictors.",
}
_PLAINER = {
    "anti-causal": "the model has the paper's graph in which the label causes the input",
    "causal": "the model has the paper's graph in which the input causes the label",
    "stable-invariant": "the setting is that of 3.2(1) or of the repaired 3.2(3)",
}


def glossary(text: str, roles: Roles | None = None) -> list[str]:
    """The definitions of the terms that ``text`` uses."""
    names = {"X": ", ".join(roles.x), "Y": roles.y, "Z": ", ".join(roles.z_names)} if roles else {}
    x, y, z = (f" ({names[role]})" if names.get(role, role) != role else "" for role in "XYZ")
    opening = f"X is the input{x}, Y the label{y}, and Z what predictions should ignore{z}."
    used = f"{text} M" if re.search("purely.spurious", text) else text
    return [opening, *(term for pattern, term in _TERMS.items() if re.search(pattern, used))]


def hypothesis_in_words(name: str) -> str:
    """What a built-in hypothesis says. The name of any other stays as it is."""
    return _PLAINER.get(name) or (CONDITIONS[name].text if name in CONDITIONS else name)


def unmet_in_words(reason: str) -> str:
    """A reason of the form "hypothesis (why it fails)", in whole sentences."""
    name, _, why = reason.partition(" (")
    if name not in CONDITIONS:
        return f"It needs the condition {reason}."
    # The cases of a hypothesis fail by the names of their own parts.
    why = "it is neither" if name == "stable-invariant" else why.removesuffix(")")
    return f'It assumes that {hypothesis_in_words(name)} ("{name}"). Here {why}.'


def title(name: str, claim: str = "") -> str:
    """A statement as the subject of a sentence."""
    if name.partition(" ")[0] in THEOREMS:
        return f"Theorem {name}"
    return (
        "The conjecture" if claim and ("=>" in name or f"=> {name}" == claim) else f'The conjecture "{name}"'
    )


def in_sentence(items: Iterable[str], separator: str = ", ") -> str:
    """Such as "a, b and c"."""
    *others, last = items
    return f"{separator.join(others)}{' ' if separator == ', ' else separator}and {last}" if others else last


def subject(names: Iterable[str]) -> str:
    """Such as 'Theorems 3.2(1) and 4.4, and the conjecture "mine"'."""
    listed = list(names)
    theorems = [name for name in listed if name in THEOREMS]
    conjectures = [f'"{name}"' for name in listed if name not in THEOREMS]
    kinds = {"Theorem": theorems, "the conjecture": conjectures}
    return ", and ".join(
        f"{kind}{'s' * (len(each) > 1)} {in_sentence(each)}" for kind, each in kinds.items() if each
    )


def conclusions(statements: Iterable[Statement]) -> str:
    """What some statements conclude, each conclusion once and with the statements that share it."""
    names: dict[str, list[str]] = {}
    for statement in statements:
        names.setdefault(statement.conclusion.text or statement.conclusion.name, []).append(statement.name)
    return in_sentence((f"{text} ({subject(each)})" for text, each in names.items()), "; ")


def sentences(outcomes: Mapping[str, str], templates: Mapping[str, str]) -> str:
    """A sentence for each outcome that some statement has. The statements take the place of ``{}``."""
    groups = {outcome: [name for name in outcomes if outcomes[name] == outcome] for outcome in templates}
    filled = (templates[outcome].format(subject(names)) for outcome, names in groups.items() if names)
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in filled)
