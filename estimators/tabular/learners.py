"""A scikit-learn classifier and regressor that train with the penalty that the causal structure implies."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cfinv.errors import CfinvError, unknown
from cfinv.structure import Structure
from estimators.kernel.inputs import check_rows, level_codes, measurements
from estimators.mitigation.methods import METHODS, Conditional, Marginal, Method, Unpenalised, resolve
from estimators.sweeps.choice import choose, named_rule
from estimators.sweeps.metrics import COLLAPSED_BELOW, Rows, collapsed, comparable, signature_figures
from estimators.sweeps.runs import BASELINE, plan
from estimators.tabular.batches import TrainingSet
from estimators.tabular.grid import Setting, fit_grid
from estimators.tabular.networks import Network

_STRENGTHS = (2, 8, 32, 128, 512, 2048)
_HSIC_BOOST = 32  # an HSIC is much smaller than the squared MMD of the same dependence
_FEWEST_EPOCHS = 3
_VALIDATION_SHARE = 0.25
_MOST_VALIDATION_ROWS = 10_000
_FEWEST_ROWS_TO_CHOOSE = 100


class _Learner(BaseEstimator, ABC):
    __metadata_request__fit = {"z": True}  # noqa: RUF012

    def __init__(
        self,
        structure: Structure | str,
        *,
        method: str | Method | None = None,
        strength: float | Sequence[float] | Literal["auto"] = "auto",
        rule: str = "signature",
        continuous_z: bool = False,
        hidden: Sequence[int] = Network.hidden,
        steps: int | None = None,
        batch_size: int = Network.batch_size,
        learning_rate: float = Network.learning_rate,
        weight_decay: float = Network.weight_decay,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.structure = structure
        self.method = method
        self.strength = strength
        self.rule = rule
        self.continuous_z = continuous_z
        self.hidden = hidden
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, x: Any, y: np.ndarray, z: ArrayLike | None, labels: int | None) -> Self:
        steps = Network.steps if self.steps is None else self.steps
        network = Network(self.hidden, steps, self.batch_size, self.learning_rate, self.weight_decay)
        if self.steps is None:
            network = replace(network, steps=max(steps, _FEWEST_EPOCHS * len(y) // network.batch_size))
        settings = self._settings(labels)
        if z is None:
            if settings[0][0].name != BASELINE:
                warnings.warn(
                    "fit got no z, so this model is not penalised; call fit(X, y, z=z)", stacklevel=3
                )
            settings, levels = [(Unpenalised(), 0.0)], np.full(len(y), -1)
        else:
            levels = self._levels(z, len(y))
            if isinstance(settings[-1][0], Conditional) and not comparable(levels, y):
                raise CfinvError(
                    "no label has rows at two levels of z, so the penalty has nothing to compare"
                )
        self._scaler = (MaxAbsScaler() if sparse.issparse(x) else StandardScaler()).fit(x)
        seed = int(check_random_state(self.random_state).randint(2**31))
        rows = TrainingSet(self._scaler.transform(x), y, levels, seed)
        self.validation_: pd.DataFrame | None = None
        method, self.strength_ = (
            self._choose(rows, settings, network, labels) if settings[1:] else settings[0]
        )
        self.method_ = method.name
        self._network = fit_grid([rows], [(method, self.strength_)], network, labels)[0][0]
        outputs = self._network(rows.x)
        if not np.isfinite(outputs).all():
            raise CfinvError("training diverged; lower learning_rate or strength")
        if labels and self.strength_ and collapsed(outputs, y):
            warnings.warn("the model collapsed to one label; try a lower strength", stacklevel=3)
        return self

    def _settings(self, labels: int | None) -> list[Setting]:
        """The candidates; there is one unless a strength is to be chosen."""
        signature = Structure(self.structure).signature
        (method,) = resolve(
            [self.method or signature], {n: m for n, m in METHODS.items() if not m.needs_pairs}
        )
        named_rule(self.rule)
        has_groups = labels is not None and not self.continuous_z
        if not has_groups and not isinstance(method, Unpenalised | Marginal | Conditional):
            raise CfinvError(f"the method {method.name!r} needs discrete Y and Z; use a penalty")
        if not has_groups and self.rule != "signature":
            raise CfinvError(f"the rule {self.rule!r} needs discrete Y and Z; use 'signature'")
        if isinstance(self.strength, str):
            if self.strength != "auto":
                raise unknown("strength", self.strength, ["auto", "a number", "a list of numbers"])
            runs = plan([method], self._default_strengths(method, labels))
        else:
            runs = plan([method], np.ravel(self.strength).tolist())
        if len(runs) == 1 and self.rule != "signature":
            raise CfinvError(f"the rule {self.rule!r} would be ignored: there is no strength to choose")
        return [(Unpenalised() if run.method == BASELINE else method, run.strength) for run in runs]

    def _default_strengths(self, method: Method, labels: int | None) -> list[float] | None:
        if not isinstance(method, Marginal | Conditional):
            return None
        uses_hsic = self.continuous_z or (labels is None and isinstance(method, Conditional))
        return [strength * (_HSIC_BOOST if uses_hsic else 1) for strength in _STRENGTHS]

    def _levels(self, z: ArrayLike, rows: int) -> np.ndarray:
        if self.continuous_z:
            values, known = measurements(z, "z")
        else:
            known = (values := level_codes(z, "z", partial=True)) >= 0
        check_rows("z", values.shape, (rows,))
        found, levels = np.unique(values[known], return_inverse=True)
        if len(found) < 2:
            raise CfinvError("z needs two known values or more; negative codes, NaN and None are unknown")
        if self.continuous_z:
            return np.where(known, (values - found.mean()) / found.std(), np.nan)
        values = np.full(rows, -1)
        values[known] = levels
        return values

    def _choose(
        self, rows: TrainingSet, settings: list[Setting], network: Network, labels: int | None
    ) -> Setting:
        """Train every candidate at once on most of the rows, and apply the rule to the rest."""
        if len(rows.y) < _FEWEST_ROWS_TO_CHOOSE:
            raise CfinvError(
                f"choosing a strength takes {_FEWEST_ROWS_TO_CHOOSE} rows; give strength a number"
            )
        shuffled = np.random.default_rng(rows.seed).permutation(len(rows.y))
        cut = min(round(_VALIDATION_SHARE * len(shuffled)), _MOST_VALIDATION_ROWS)
        held, kept = (
            TrainingSet(rows.x[i], rows.y[i], rows.z[i], rows.seed) for i in np.split(shuffled, [cut])
        )
        self.validation_ = pd.DataFrame(
            {"method": method.name, "strength": strength, "seed": 0}
            | self._validate(model(held.x), held, Structure(self.structure))
            for (method, strength), (model,) in zip(
                settings, fit_grid([kept], settings, network, labels), strict=True
            )
        )
        chosen = choose(self.validation_, self.rule)
        if chosen is None:
            raise CfinvError(
                "at every strength the model gave one answer to nearly all rows; set a weaker one"
            )
        if self.rule == "signature" and not self.validation_["signature_holds"].any():
            warnings.warn(
                "the signature holds at no strength; the nearest is used (see validation_)", stacklevel=4
            )
        return next(setting for setting in settings if setting[1] == chosen.strength)

    @abstractmethod
    def _validate(self, outputs: np.ndarray, held: TrainingSet, structure: Structure) -> dict[str, Any]:
        """The figures that a rule chooses by."""

    def _outputs(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, x, reset=False, accept_sparse="csr", dtype=float)
        if sparse.issparse(rows) and isinstance(self._scaler, StandardScaler):
            rows = rows.toarray()
        return self._network(self._scaler.transform(rows))


class InvariantClassifier(ClassifierMixin, _Learner):
    """A linear model or small network, trained towards the signature of counterfactual invariance to Z.

    Z is needed only in ``fit``, and is requested through metadata routing by default. The features are
    standardised. The signature is necessary for invariance, and not sufficient.

    Args:
        structure: "anti-causal", "causal-confounded" or "causal-selected". It decides the penalty.
        method: a name in ``METHODS`` or a ``Method``, in place of the penalty that the structure implies.
        strength: a number; or a list, or "auto" for a default list, to choose from by ``rule`` on
            a held-out quarter of the rows. The model is then fitted on all of them.
        rule: "signature", "worst-group" or "balanced".
        continuous_z: whether Z is a measurement, for which the penalty is HSIC.
        hidden: the widths of the ReLU layers; () is logistic regression.
        steps: of Adam. The default is 400, or three passes over the rows if that is more.

    Attributes:
        method_, strength_: what was fitted.
        validation_: the figures behind the choice, a row for each strength; None if there was no choice.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, z: ArrayLike | None = None) -> Self:
        """Rows whose ``z`` is negative, NaN or None count in the task loss only."""
        x, target = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        check_classification_targets(target)
        self.classes_, labels = np.unique(target, return_inverse=True)
        if len(self.classes_) < 2:
            raise CfinvError("y has only one class, so there is nothing to learn")
        return self._fit(x, labels, z, len(self.classes_))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.exp(self._outputs(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._outputs(X).argmax(1)
        return self.classes_[best]

    def _validate(self, outputs: np.ndarray, held: TrainingSet, structure: Structure) -> dict[str, Any]:
        if self.continuous_z:
            figures = {
                "accuracy": np.mean(outputs.argmax(1) == held.y),
                "collapsed": collapsed(outputs, held.y),
            }
            return figures | signature_figures(outputs, held.y, held.z, structure)
        return Rows("held", held.y, held.z).validation_figures({"held": outputs}, structure)


class InvariantRegressor(RegressorMixin, _Learner):
    """``InvariantClassifier`` for a real-valued Y, with squared error on Y standardised.

    The conditional penalty is then a conditional HSIC. The baselines need (y, z) groups, so ``method`` is
    "none", "marginal" or "conditional". The column "accuracy" of ``validation_`` holds R².
    """

    def fit(self, X: ArrayLike, y: ArrayLike, z: ArrayLike | None = None) -> Self:
        """Rows whose ``z`` is negative, NaN or None count in the task loss only."""
        x, target = validate_data(self, X, y, accept_sparse="csr", dtype=float, y_numeric=True)
        self._centre, self._spread = target.mean(), target.std() or 1.0
        return self._fit(x, (target - self._centre) / self._spread, z, None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X)[:, 0] * self._spread + self._centre

    def _validate(self, outputs: np.ndarray, held: TrainingSet, structure: Structure) -> dict[str, Any]:
        explained = 1 - np.mean((outputs[:, 0] - held.y) ** 2) / held.y.var()
        figures = {"accuracy": explained, "collapsed": not outputs.std() > COLLAPSED_BELOW}
        return figures | signature_figures(outputs, held.y, held.z, structure)
