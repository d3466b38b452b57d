"""The ``Predictor`` of texts: it adds Hugging Face models, pipelines and prompted language models."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cfinv.answers import Answers, as_table, from_scores
from cfinv.errors import CfinvError, option
from cfinv.levels import Levels
from cfinv.predictor import Predictor
from textexp.backends.prompted.dry_runs import IS_DRY_RUN
from textexp.backends.prompted.endpoint import Endpoint
from textexp.backends.prompted.labelling import PromptedLabeller
from textexp.texts import Text, shown


class Classifier(Predictor):
    """A black-box text classifier: any ``cfinv.Predictor``, a Hugging Face model or a prompted one.

    An object that you hand over is called as it is. Only a model that cfinv loads takes the fast forward
    pass.

    Args:
        source: A hub name, a folder, a ``transformers`` pipeline for text or zero-shot classification, a
            scikit-learn pipeline on texts, a mapping from texts to answers, or a function of a list of texts.
            With ``prompt``, a language model: a hub name, a folder, a text-generation pipeline, or its name
            at the ``endpoint``.
        labels: The names of its outputs, in order; for a zero-shot pipeline or a prompt, the possible
            answers.
        label: Ask only whether the answer is this label. A multi-label head needs it.
        threshold: The label holds from this probability up; for a multi-label head, by default 0.5.
        max_length: Cut texts at this many tokens, and not at the model's limit.
        device: Where to load a model that is given by name or folder.
        prompt: A text that holds ``{text}``, and for pairs ``{text_pair}``; or a ``Path`` to one.
        endpoint: The address of an OpenAI-compatible server, or an ``Endpoint``.
    """

    def __init__(
        self,
        source: Any,
        *,
        labels: Sequence[object] | None = None,
        label: object = None,
        threshold: float | None = None,
        max_length: int | None = None,
        device: str | None = None,
        prompt: str | os.PathLike[str] | None = None,
        endpoint: str | Endpoint | None = None,
    ) -> None:
        self.device, self._tokenizer = device, None
        self._config: Any = None
        self._labeller: PromptedLabeller | None = None
        self._gives_logit = False  # the function returns a one-output head's raw output
        if prompt is not None or endpoint is not None:
            if max_length is not None:
                raise CfinvError(f"{option('max_length')} does not apply to a prompt, which is never cut")
            self._labeller = labeller = PromptedLabeller(source, prompt, labels, endpoint, device)
            super().__init__(labeller, labels=labels, label=label, threshold=threshold)
            self.name, self.may_vary = labeller.model.name, labeller.model.may_vary
            self.competes, self.rows_per_call = True, 2**31
            self.unanswered()
            return
        kinds = {
            kind.__name__
            for kind in type(source).__mro__
            if kind.__module__.startswith(("transformers.", "textexp."))
        }
        if isinstance(source, str | os.PathLike):
            source, kinds, max_length = _load(source, max_length, device), {"TextModel"}, None
        elif device is not None:
            raise CfinvError(f"{option('device')} applies only to a model that is given by name or folder")
        if max_length is not None and "TextClassificationPipeline" not in kinds:
            raise CfinvError(f"{option('max_length')} does not apply to this model, which cuts its own texts")
        function = source
        if "TextModel" in kinds:
            config, self._max_length = source.model.config, source.max_length
            self._gives_logit = config.num_labels == 1 and config.problem_type != "regression"
            is_raw = self._gives_logit or config.problem_type == "regression"
            function = partial(source.output, name="logits") if is_raw else source.probabilities
        elif "TextClassificationPipeline" in kinds:
            function = self._classifying(source, max_length)
        elif "ZeroShotClassificationPipeline" in kinds:
            function = _zero_shot(source, labels)
        elif kinds or isinstance(source, list | tuple):
            raise CfinvError(
                f"a {type(source).__name__} does not classify texts; give a text-classification or zero-shot "
                "pipeline, a function from a list of texts to labels or probabilities, or a text-generation "
                f"pipeline with {option('prompt')}"
            )
        super().__init__(function, labels=labels, label=label, threshold=threshold)
        self.may_vary = not ("TextModel" in kinds or isinstance(source, Mapping))
        if function is not source:
            self.name = source.model.name_or_path or "the model"
        if kinds & {"TextModel", "TextClassificationPipeline"}:
            self._config, self._tokenizer = source.model.config, source.tokenizer
            self.classes = self.labels or _own_labels(self._config)
            self.competes = (
                self._config.problem_type != "multi_label_classification" and self._config.num_labels > 1
            )
            self.rows_per_call = 2**31 if "TextModel" in kinds else self.rows_per_call
            self.unanswered()  # so that a wrong label is refused before the long part

    def unanswered(self) -> Answers | None:
        """The answers to no text, where a model's classes are known before it runs."""
        if self._config is None and self._labeller is None:
            return None
        size = len(self.classes or ()) if self._config is None else self._config.num_labels
        table = as_table(np.full((1, size), 1 / size), self.name)
        return super().decided(from_scores(table, self.classes, self.name)).take(np.zeros(0, int))

    @property
    def notes(self) -> list[str]:
        """What a result should say of a prompted model: its requests, and how its replies were read."""
        return [] if self._labeller is None else self._labeller.notes

    def again(self, draw: int) -> "Classifier":
        """The classifier for a further answer to the same texts, which a cache keeps apart from the first.

        Args:
            draw: Which answer it is, from 0.

        Returns:
            A classifier that shares this one's model.
        """
        other = copy.copy(self)
        if self._labeller is not None:
            other.source = partial(self._labeller, draw=draw)
        return other

    def outputs(self, inputs: Any, *, y: Levels | None = None, are_scores: bool = False) -> Answers:
        if IS_DRY_RUN.get() and not (self._labeller and self.may_vary):
            raise CfinvError(f"a dry run counts requests, so it needs {option('endpoint')}")
        if self._tokenizer is not None and any(isinstance(each, tuple) and len(each) > 2 for each in inputs):
            raise CfinvError(
                f"{self.name} cannot choose between two answers; a judge needs {option('prompt')}"
            )
        outputs = super().outputs(inputs, y=y, are_scores=are_scores)
        return replace(outputs, kind="labels") if self._labeller and self._labeller.gave_labels else outputs

    def is_truncated(self, texts: Sequence[Text], edited: Sequence[Text]) -> np.ndarray:
        """Whether each edit lies wholly past the truncation, which cannot be seen in a function.

        Args:
            texts: The texts.
            edited: The counterfactual of each.

        Returns:
            A mask. An edit that the tokenizer ignores is not truncated: that is invariance.
        """
        hidden = np.zeros(len(texts), dtype=bool)
        if self._tokenizer is None:
            return hidden
        # A text has no more tokens than bytes, so most need no look.
        long = [row for row, text in enumerate(texts) if len(shown(text).encode()) > self._max_length - 8]
        for rows in (long[start : start + 1024] for start in range(0, len(long), 1024)):
            pairs = [side[row] for row in rows for side in (texts, edited)]
            ids = self._tokenizer(pairs, truncation=True, max_length=self._max_length)["input_ids"]
            for row, before, after in zip(rows, ids[::2], ids[1::2], strict=True):
                if before == after and len(before) >= self._max_length:
                    before, after = self._tokenizer([texts[row], edited[row]], verbose=False)["input_ids"]
                    hidden[row] = before != after
        return hidden

    def _classifying(self, pipeline: Any, max_length: int | None) -> Any:
        """The pipeline with its own settings. Where it has none for long texts, they are cut to fit."""
        from textexp.backends.models import position_limit

        own = pipeline._preprocess_params  # no public attribute holds them
        limit = min(pipeline.tokenizer.model_max_length, position_limit(pipeline.model))
        self._max_length = max_length or own.get("max_length") or limit
        settings = {"top_k": None, "truncation": own.get("truncation", True), "max_length": self._max_length}
        labels = _own_labels(pipeline.model.config)

        def classify(texts: list[Text]) -> list[list[float]]:
            inputs = [
                text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]} for text in texts
            ]
            rows = ({str(one["label"]): one["score"] for one in row} for row in pipeline(inputs, **settings))
            return [[row[name] for name in labels] for row in rows]

        return classify

    @property
    def _is_regression(self) -> bool:
        return self._config is not None and self._config.problem_type == "regression"

    def is_scorer(self, outputs: Answers) -> bool:
        # A reward model is a head with one output that names no label.
        is_plain = (self.labels, self.label, self.threshold) == (None, None, None)
        is_reward = self._gives_logit and self._config.problem_type is None and not outputs.is_named
        return self._is_regression or (is_reward and is_plain) or super().is_scorer(outputs)

    def scored(self, outputs: Answers) -> tuple[np.ndarray, str]:
        is_raw = self._is_regression or self._gives_logit
        return super().scored(replace(outputs, kind="scores") if is_raw and not self.threshold else outputs)

    def decided(self, answers: Answers, any_scale: bool = False) -> Answers:
        if self._gives_logit:
            from scipy.special import expit

            scores = expit(answers.scores[:, -1:] * [-1, 1])
            answers = replace(answers, scores=scores, kind="probabilities").at(0.5)
        if self._is_regression:
            if not any_scale:
                raise CfinvError(f"{self.name} is a regression model, which gives no labels or probabilities")
            answers = replace(answers, kind="scores")
        return super().decided(answers, any_scale)


def as_classifier(model: Any, **options: Any) -> Classifier:
    """``model`` as a ``Classifier`` with those ``options`` that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if not isinstance(model, Predictor):
        return Classifier(model, **given)
    if given:
        raise CfinvError(f"give {next(iter(given))} to the {type(model).__name__} itself")
    if isinstance(model, Classifier):
        return model
    return Classifier(model.source, labels=model.labels, label=model.label, threshold=model.threshold)


def _load(source: str | os.PathLike[str], max_length: int | None, device: str | None) -> Any:
    """A trained head of any kind. ``load_classifier`` would refuse a regression head."""
    from textexp.backends.devices import find_device
    from textexp.backends.models import TextModel, load_parts

    model, tokenizer, untrained = load_parts(source, "AutoModelForSequenceClassification")
    if untrained:
        raise CfinvError(
            f"{source} is not a trained classifier: it has no weights for {untrained[0]}; a language model "
            f"needs {option('prompt')} and {option('labels')}"
        )
    return TextModel(model.to(find_device(device)), tokenizer, max_length)


def _own_labels(config: Any) -> tuple[str, ...]:
    return tuple(str(config.id2label[index]) for index in range(config.num_labels))


def _zero_shot(pipeline: Any, labels: Sequence[object] | None) -> Any:
    settings = {} if labels is None else {"candidate_labels": list(map(str, labels))}
    if not (settings or pipeline._preprocess_params.get("candidate_labels")):
        raise CfinvError(f"a zero-shot pipeline needs candidate labels; give them with {option('labels')}")

    def classify(texts: list[Text]) -> list[Any]:
        if not all(isinstance(text, str) for text in texts):
            raise CfinvError("a zero-shot pipeline reads single texts, not pairs")
        answers = [pipeline(text, **settings) for text in texts]
        return [answer if len(answer["scores"]) > 1 else answer["scores"] for answer in answers]

    return classify
