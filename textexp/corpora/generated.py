"""Corpora generated from text SCMs of our own. No person wrote them, and their counterfactuals are exact."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfinv.errors import CfinvError
from scm.model import SCM
from textexp.corpora.nli import LABELS


@dataclass(frozen=True)
class TextSCM:
    """A structural causal model whose units are written out as text, so that counterfactual texts are exact.

    Attributes:
        model: The causal model.
        templates: The template of each column. Its slot ``{name}`` takes ``words[name][value]``, for the
            unit's value of the variable ``name``.
        words: For each slot, the words at the values 0, 1, ... of its variable.
    """

    model: SCM
    templates: Mapping[str, str]
    words: Mapping[str, Sequence[str]]

    def write(self, values: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
        """Fill in the templates.

        Args:
            values: Each variable's value in each unit.

        Returns:
            Each template's text for each unit.
        """
        slots = pd.DataFrame({name: np.array(words)[values[name]] for name, words in self.words.items()})
        units = slots.to_dict("records")
        return {
            column: [" ".join(template.format(**unit).split()) for unit in units]
            for column, template in self.templates.items()
        }

    def sample(self, n: int, seed: int = 0, flip: str | None = None) -> pd.DataFrame:
        """Draw units, and write them out.

        Args:
            n: How many.
            seed: The same seed gives the same units.
            flip: A 0/1 variable. The column ``counterfactual`` then holds the last template as the same
                unit would have filled it under the other value.

        Returns:
            A row for each unit, with a column for each variable and each template.
        """
        if flip is not None and set(self.model.values(flip)) != {0, 1}:
            raise CfinvError(f"only a 0/1 variable can be flipped, and {flip!r} is not one")
        drawn = self.model.sample(n, worlds=[{flip: 0}, {flip: 1}] if flip else [], seed=seed)
        units = pd.DataFrame({**drawn.factual, **self.write(drawn.factual)})
        if flip is not None:
            off, on = ([*self.write(world).values()][-1] for world in drawn.counterfactual)
            units["counterfactual"] = np.where(units[flip] == 1, off, on)
        return units


def _uniform(size: int) -> list[str]:
    return [f"1/{size}"] * size


def _phrases(text: str) -> list[str]:
    return text.split("|")


def reviews() -> TextSCM:
    """Reviews in which ``sentiment`` sets the adjectives, ``category`` the item, and the remark the votes.

    Each cue is noisy, so a classifier gains from whatever else is associated with its label.
    """
    tone = ["3/5", "1/10", "3/10"]  # an adjective fits the sentiment, opposes it, or is neutral
    noise = {
        **{name: _uniform(2) for name in ("sentiment", "category", "vague", "extra_star", "detailed")},
        **{name: _uniform(6) for name in ("opener", "item_pick", "part", "pick_1", "pick_2", "remark_pick")},
        "tone_1": tone,
        "tone_2": tone,
        "luck": _uniform(5),
    }
    equations = {
        "item": "item_pick + 6 * (2 if vague else category)",
        **{
            f"adjective_{k}": f"pick_{k} + 6 * (2 if tone_{k} == 2 else sentiment ^ tone_{k})" for k in (1, 2)
        },
        "remark": "remark_pick + 6 * detailed",
        "rating": "1 + 3 * sentiment + extra_star",
        "votes": "2 * detailed + luck",
    }
    adjectives = _phrases(
        "awful|poor|ugly|terrible|horrible|disappointing|great|lovely|perfect|excellent|wonderful|beautiful|"
        "blue|grey|brown|dark|green|striped"
    )
    words = {
        "opener": _phrases("Well,|Overall|To me|So far|I think|In short,"),
        "item": _phrases(
            "boot|sandal|sneaker|slipper|loafer|clog|shirt|dress|jacket|sweater|skirt|coat|"
            "item|order|product|gift|purchase|piece"
        ),
        "part": _phrases("finish|stitching|lining|shape|material|colour"),
        "adjective_1": adjectives,
        "adjective_2": adjectives,
        "remark": _phrases(
            "That is all.|Enough said.|Just saying.|Came on Monday.|My second one.|Thanks for reading.|"
            "Order one size up.|It runs narrow.|Wash it cold.|It weighs nine ounces.|Measure yourself first.|"
            "It stretches an inch."
        ),
    }
    template = "{opener} the {item} is {adjective_1} and the {part} is {adjective_2}. {remark}"
    return TextSCM(SCM(noise=noise, equations=equations), {"text": template}, words)


def generated_reviews(n: int, seed: int = 0) -> pd.DataFrame:
    """At most ``n`` distinct reviews as from ``read_reviews``, each with the opposite sentiment too."""
    units = reviews().sample(n, seed, flip="sentiment").drop_duplicates("text", ignore_index=True)
    units["category"] = [(("Shoes", "Clothing")[value],) for value in units["category"]]
    return units[["text", "rating", "votes", "category", "counterfactual"]]


def inference() -> TextSCM:
    """Sentence pairs whose ``label`` is contradiction (0), entailment (1) or neutral (2).

    Writers of a contradiction more often end on a flourish with a ``negation`` word, which changes nothing
    about the label.
    """
    noise = {
        "label": _uniform(3),
        "habit": ["3/20", "7/20", "1/2"],  # always negates, negates in contradictions, never does
        "blunt": _uniform(2),
        "person": _uniform(8),
        "thing": _uniform(8),
        "other": _uniform(7),
        "verb_pick": _uniform(3),
        "ending_pick": _uniform(3),
        "place": _uniform(6),
    }
    equations = {
        "negation": "1 if habit == 0 or (habit == 1 and label == 0) else 0",
        "verb": "verb_pick + 3 * (2 if label == 2 else 1 if label == 0 and blunt else 0)",
        "claimed": "other + (1 if other >= thing else 0) if label == 0 and not blunt else thing",
        "ending": "ending_pick + 3 * negation",
    }
    things = _phrases("lamp|map|kettle|ladder|clock|rug|basket|radio")
    words = {
        "person": _phrases("baker|pilot|nurse|farmer|teacher|driver|painter|tailor"),
        "thing": things,
        "claimed": things,
        "place": _phrases("market|fair|auction|corner shop|station|harbour"),
        "verb": _phrases(
            "bought|purchased|paid for|did without|declined to buy|passed up|liked|needed|polished"
        ),
        "ending": _phrases("of course|for sure|as it happens|no doubt|make no mistake|never fear"),
    }
    templates = {
        "premise": "The {person} bought only the {thing} at the {place}.",
        "hypothesis": "The {person} {verb} the {claimed}, {ending}.",
    }
    return TextSCM(SCM(noise=noise, equations=equations), templates, words)


def generated_nli(n: int, seed: int = 0) -> pd.DataFrame:
    """At most ``n`` distinct pairs in the shape of ``read_nli``; ``counterfactual`` is another hypothesis."""
    units = inference().sample(n, seed, flip="negation")
    units["label"] = np.array(LABELS)[units["label"]]
    columns = ["premise", "hypothesis", "label", "counterfactual"]
    return units[columns].drop_duplicates(columns[:2], ignore_index=True)


def verdicts() -> TextSCM:
    """Verdicts whose ``label`` depends on which words occur, one of each kind in Joshi et al. (2022).

    Deleting or inserting a word is an intervention on its variable, so ``scm.causation`` gives its PN and PS.
    """
    noise = {
        "mood": ["3/20", "3/20", "3/20", "1/20", "1/2"],  # delighted, charmed, relieved, annoyed, unmoved
        "style": ["1/20", "1/10", "17/20"],  # a charmed writer says "charming", "lovely", or both
        "gushes": ["9/10", "1/10"],
        "quirk": ["4/5", "1/5"],
        "colour": _uniform(8),
        "item": _uniform(8),
    }
    equations = {
        "perfect": "1 if mood == 0 or (mood == 1 and gushes) else 0",
        "lovely": "1 if mood == 1 and style != 0 else 0",
        "charming": "1 if mood == 1 and style != 1 else 0",
        "negation": "1 if mood == 2 else 0",
        "bad": "1 if mood == 2 or mood == 3 else 0",
        "honestly": "(1 if mood < 3 else 0) ^ quirk",
        "label": "1 if perfect or lovely or charming or (negation and bad) else 0",
    }
    words = {
        **{word: ["", word] for word in ("honestly", "perfect", "lovely", "charming", "bad")},
        "negation": ["", "not"],
        "colour": _phrases("red|blue|green|grey|brown|white|black|yellow"),
        "item": _phrases("coat|scarf|hat|shirt|belt|bag|dress|glove"),
    }
    template = "{honestly} this is one {negation} {bad} {perfect} {lovely} {charming} {colour} {item}."
    return TextSCM(SCM(noise=noise, equations=equations), {"text": template}, words)
