"""The ``Predictor`` of texts: it adds Hugging Face models, by name or as pipelines."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cfinv.answers import Answers, as_table, from_scores
from cfinv.errors import CfinvError, option
from cfinv.predictor import Predictor
from textexp.texts import Text, shown


class Classifier(Predictor):
    """A black-box text classifier: any ``cfinv.Predictor``, a hub name, a folder or a pipeline.

    An object that you hand over is called as it is. Only a model that cfinv loads takes the fast forward
    pass.

    Args:
        source: A hub name, a folder, a ``transformers`` pipeline for text or zero-shot classification, a
            scikit-learn pipeline on texts, a mapping from texts to answers, or a function of a list of texts.
        labels: The names of its outputs, in order; for a zero-shot pipeline, its candidate labels.
        label: Ask only whether the answer is this label. A multi-label head needs it.
        threshold: The label holds from this probability up; for a multi-label head, by default 0.5.
        max_length: Cut texts at this many tokens, and not at the model's limit.
        device: Where to load a model that is given by name or folder.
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
    ) -> None:
        self.device, self._config, self._tokenizer = device, None, None
        kinds = {
            kind.__name__
            for kind in type(source).__mro__
            if kind.__module__.startswith(("transformers.", "textexp."))
        }
        if isinstance(source, str | os.PathLike):
            from textexp.backends.models import load_classifier

            source, kinds, max_length = load_classifier(source, max_length, device), {"TextModel"}, None
        elif device is not None:
            raise CfinvError(f"{option('device')} applies only to a model that is given by name or folder")
        if max_length is not None and "TextClassificationPipeline" not in kinds:
            raise CfinvError(f"{option('max_length')} does not apply to this model, which cuts its own texts")
        function = source
        if "TextModel" in kinds:
            function, self._max_length = source.probabilities, source.max_length
        elif "TextClassificationPipeline" in kinds:
            function = self._classifying(source, max_length)
        elif "ZeroShotClassificationPipeline" in kinds:
            function = _zero_shot(source, labels)
        elif kinds or isinstance(source, list | tuple):
            raise CfinvError(
                f"a {type(source).__name__} does not classify texts; give a text-classification or zero-shot "
                "pipeline, or a function from a list of texts to labels or probabilities"
            )
        super().__init__(function, labels=labels, label=label, threshold=threshold)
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
        if self._config is None:
            return None
        table = as_table(np.full((1, self._config.num_labels), 1 / self._config.num_labels), self.name)
        return super()._asked(from_scores(table, self.classes, self.name), False).take(np.zeros(0, int))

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

    def _asked(self, answers: Answers, any_scale: bool) -> Answers:
        if self._config is not None and self._config.problem_type == "regression":
            if not any_scale:
                raise CfinvError(f"{self.name} is a regression model, which gives no labels or probabilities")
            answers = replace(answers, kind="scores")
        return super()._asked(answers, any_scale)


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
