"""A scikit-learn classifier and regressor that train with the penalty that the causal structure implies."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from cfinv.errors import CfinvError, unknown
from cfinv.levels import check_same_rows, crossed
from cfinv.structure import Structure
from estimators.cells import comparable
from estimators.kernel.inputs import measurements
from estimators.mitigation.methods import METHODS, Method, resolve
from estimators.sweeps.choice import choose
from estimators.sweeps.metrics import COLLAPSED_BELOW, Rows, collapsed, has_power, signature_metrics
from estimators.sweeps.runner import SweepPlan
from estimators.sweeps.runs import ERM, Run, Trained
from estimators.sweeps.shifts import REPLICATES
from estimators.tabular.batches import TrainingSet
from estimators.tabular.encoding import TableEncoder, dense_if_narrow
from estimators.tabular.fit_arguments import (
    named_attributes,
    read_classes,
    read_groups,
    read_targets,
    read_weights,
    warn,
)
from estimators.tabular.grid import HONOURED, fit_grid, train_runs
from estimators.tabular.networks import Network
from estimators.tabular.z_columns import find_z_columns

_STRENGTHS = (0, 2, 8, 32, 128, 512, 2048)
_HSIC_BOOST = 32  # an HSIC is much smaller than the squared MMD of the same dependence
_FEWEST_EPOCHS = 3
_VALIDATION_SHARE = 0.25
_MOST_VALIDATION_ROWS = 10_000
_FEWEST_ROWS_TO_CHOOSE = 100
_WEIGHT_ALWAYS_KEPT = 0.99  # a quantile, so that a few huge weights do not empty the sample


class _Learner(BaseEstimator):
    __metadata_request__fit = {"z": True}  # noqa: RUF012

    def __init__(
        self,
        structure: Structure | str,
        *,
        method: str | Method | None = None,
        strength: float | Sequence[float] | Literal["auto"] = "auto",
        rule: str = "signature",
        continuous_z: bool = False,
        partial_z: bool = False,
        z_columns: Sequence[str | int] | str = "auto",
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
        self.partial_z = partial_z
        self.z_columns = z_columns
        self.hidden = hidden
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _checked(self, x: Any, *, reset: bool) -> Any:
        """A table stays as it is, with its strings and categories. Anything else must hold numbers."""
        is_table = hasattr(x, "columns")
        options: dict[str, Any] = {"accept_sparse": "csr", "dtype": float, "ensure_all_finite": "allow-nan"}
        x = validate_data(self, x, reset=reset, skip_check_array=is_table, **options)
        if sparse.issparse(x) and np.isnan(x.data).any():
            raise CfinvError("a sparse X cannot hold NaN; fill it in, or pass a dense one")
        return x

    def _fit(self, x: Any, *, y: np.ndarray, z: Any, weights: np.ndarray, labels: int | None) -> Self:
        check_consistent_length(x, y)
        steps = Network.steps if self.steps is None else self.steps
        network = Network(self.hidden, steps, self.batch_size, self.learning_rate, self.weight_decay)
        if self.steps is None:
            network = replace(network, steps=max(steps, _FEWEST_EPOCHS * len(y) // network.batch_size))
        planned = self._plan(labels)
        if z is None and planned.methods.keys() != {ERM}:
            warnings.warn("fit got no z, so this model is not penalised; call fit(X, y, z=z)", stacklevel=3)
            planned = SweepPlan([Run(ERM, 0.0, 0)], METHODS, self.rule)
        levels, attributes = (np.full(len(y), -1), {}) if z is None else self._levels(z, len(y))
        self._z_columns = find_z_columns(x, self.z_columns, attributes)
        self.z_columns_ = list(self._z_columns.names)
        warn([*self._z_columns.note("dropped"), *self._z_columns.notes])
        kept = np.flatnonzero(weights)
        if z is None and len(kept) <= network.batch_size:
            kept, weights = _merged(x, y, weights)
        x, y, levels, weights = (
            _safe_indexing(self._z_columns.blanked(x), kept),
            y[kept],
            levels[kept],
            weights[kept],
        )
        signature = planned.methods[planned.runs[-1].method].signature
        if signature and not comparable(signature, y=y, z=levels):
            raise CfinvError("no label has rows at two levels of z, so the penalty has nothing to compare")
        self._encoder = TableEncoder(x)
        seed = int(check_random_state(self.random_state).randint(2**31))
        rows = TrainingSet(
            self._encoded(x), y, levels, seed, weights=weights / weights.mean() if np.ptp(weights) else None
        )
        self.validation_: pd.DataFrame | None = None
        run = self._choose(rows, planned, network, labels) if planned.runs[1:] else planned.runs[0]
        self.method_, self.strength_ = run.method, run.strength
        self._network = fit_grid([rows], [(planned.methods[run.method], run.strength)], network, labels)[0][0]
        outputs = self._network(rows.x)
        if not np.isfinite(outputs).all():
            raise CfinvError("training diverged; lower learning_rate or strength")
        if labels and self.strength_ and collapsed(outputs, y):
            warnings.warn("the model collapsed to one label; try a lower strength", stacklevel=3)
        return self

    def _plan(self, labels: int | None) -> SweepPlan:
        """The candidates; there is one unless a strength is to be chosen."""
        signature = Structure(self.structure).signature
        (method,) = resolve([self.method or signature])
        if isinstance(self.strength, str) and self.strength != "auto":
            raise unknown("strength", self.strength, ["auto", "a number", "a list of numbers"])
        trainer, honoured = type(self).__name__, list(HONOURED)
        if labels is None or self.continuous_z:  # only a penalty does without (y, z) groups
            trainer, honoured = f"{trainer} without discrete Y and Z", ["objective"] * bool(method.signature)
            if self.rule != "signature":
                raise CfinvError(f"the rule {self.rule!r} needs discrete Y and Z; use 'signature'")
        uses_hsic = self.continuous_z or (labels is None and method.signature == "conditional")
        planned = SweepPlan.checked(
            [method],
            None if isinstance(self.strength, str) else np.ravel(self.strength).tolist(),
            1,
            self.rule,
            trainer=trainer,
            honoured=honoured,
            penalty_strengths=[strength * (_HSIC_BOOST if uses_hsic else 1) for strength in _STRENGTHS],
        )
        if len(planned.runs) == 1 and self.rule != "signature":
            raise CfinvError(f"the rule {self.rule!r} would be ignored: there is no strength to choose")
        return planned

    def _levels(self, z: Any, rows: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Codes with -1 for unknown, or standardised measurements with NaN; and the same by attribute."""
        named = named_attributes(z, rows)
        if not self.continuous_z:
            parts = read_groups(named, self.partial_z, "pass continuous_z=True")
            return crossed(parts).codes, {part.column: part.codes for part in parts}
        if self.partial_z:
            raise CfinvError("partial_z would be ignored: a continuous z is unknown only where it is NaN")
        if len(named) > 1:
            raise CfinvError("a continuous z is one column; to cross several, cut each into bands")
        values, known = measurements(*named.values(), *named)
        if len(found := np.unique(values[known])) < 2:
            raise CfinvError("z needs two known values or more")
        values = np.where(known, (values - found.mean()) / found.std(), np.nan)
        return values, dict.fromkeys(named, values)

    def _choose(self, rows: TrainingSet, planned: SweepPlan, network: Network, labels: int | None) -> Run:
        """Train every candidate at once on most of the rows, and apply the rule to the rest."""
        if len(rows.y) < _FEWEST_ROWS_TO_CHOOSE:
            raise CfinvError(f"choosing takes {_FEWEST_ROWS_TO_CHOOSE} rows; give strength a number")
        shuffled = np.random.default_rng(rows.seed).permutation(len(rows.y))
        parts = np.split(shuffled, [min(round(_VALIDATION_SHARE * len(shuffled)), _MOST_VALIDATION_ROWS)])
        held, kept = _thinned(rows.take(parts[0])), rows.take(parts[1])
        structure = Structure(self.structure)
        trained = train_runs(planned.methods, [kept], network, labels, {"held": held.x}, planned.runs)
        validation = pd.DataFrame(_validated(each, held, structure) for each in trained)
        self.validation_ = validation.drop(columns=REPLICATES)
        chosen = choose(validation, self.rule, has_power(structure, y=held.y, z=held.z))
        if chosen is None:
            raise CfinvError("at every strength the model gave nearly all rows one answer; set a weaker one")
        own = validation[
            (validation["method"] == chosen.method) & (validation["strength"] == chosen.strength)
        ]
        if self.rule == "signature" and not own["signature_holds"].all():
            where = "only where accuracy is lost" if validation["signature_holds"].any() else "at no strength"
            used = f"strength {chosen.strength:g}" if chosen.strength else "the unpenalised model"
            warnings.warn(
                f"the signature holds {where}; {used} is used, and fails it (validation_)", stacklevel=4
            )
        return chosen

    def _outputs(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = self._checked(self._z_columns.restored(x), reset=False)
        return self._network(self._encoded(self._z_columns.blanked(rows)))

    def _encoded(self, x: Any) -> Any:
        return self._encoder(x) if sparse.issparse(x) else dense_if_narrow(self._encoder(x))


def _merged(x: Any, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, sorted, and their summed weights. A weight of 2 is then exactly two rows."""
    kept = np.flatnonzero(weights)
    if hasattr(x, "columns"):
        return kept, weights
    dense = x[kept][:, np.unique(x[kept].indices)].toarray() if sparse.issparse(x) else x[kept]
    _, first, kinds = np.unique(np.column_stack([dense, y[kept]]), True, True, axis=0)
    return kept[first], np.bincount(kept[first][kinds], weights[kept], len(y))


def _thinned(rows: TrainingSet) -> TrainingSet:
    """An unweighted sample of the weighted rows, by rejection, since the signature test counts rows."""
    if rows.weights is None:
        return rows
    chances = rows.weights / np.quantile(rows.weights, _WEIGHT_ALWAYS_KEPT)
    return rows.take(np.flatnonzero(np.random.default_rng(rows.seed + 1).random(len(chances)) < chances))


def _validated(trained: Trained, held: TrainingSet, structure: Structure) -> dict[str, Any]:
    """The metrics that a rule chooses by. A regression's accuracy is R²."""
    run, outputs, y, z = vars(trained.run), trained.predictions["held"], held.y, held.z
    if y.dtype.kind == "f":
        accuracy = 1 - np.mean((outputs[:, 0] - y) ** 2) / y.var()
        is_collapsed = not outputs.std() > COLLAPSED_BELOW
    elif z.dtype.kind == "f":
        accuracy, is_collapsed = np.mean(outputs.argmax(1) == y), collapsed(outputs, y)
    else:
        return run | Rows("held", y, z, partial_z=True).validation_metrics(trained.predictions, structure)
    own = {"accuracy": accuracy, "collapsed": is_collapsed}
    return run | own | signature_metrics(outputs, structure, y=y, z=z)


class InvariantClassifier(ClassifierMixin, _Learner):
    """An MMD-regularised classifier: a linear model or small network, trained not to lean on Z.

    Z is needed only in ``fit``, and is requested through metadata routing by default. Numbers are
    standardised, and categories are one-hot encoded. The penalty aims at the signature of counterfactual
    invariance, which is necessary for invariance and not sufficient.

    Args:
        structure: "anti-causal", "causal-confounded" or "causal-selected". It decides the penalty.
        method: A name in ``METHODS`` or a ``Method``, in place of the penalty that the structure implies.
            Its hooks must be ``row_weights`` and ``objective``.
        strength: A number; or a list, or "auto" for a default list, to choose from by ``rule`` on
            a held-out quarter of the rows. The model is then fitted on all of them.
        rule: "signature", "worst-group" or "balanced".
        continuous_z: Whether Z is a measurement, for which the penalty is HSIC.
        partial_z: Negative numbers in Z mean unknown. Otherwise they are levels.
        z_columns: The features that are Z itself, by name or position, which are dropped. "auto" finds
            them, and () keeps every feature.
        hidden: The widths of the ReLU layers; () is logistic regression.
        steps: Those of Adam. The default is 400, or three passes over the rows if that is more.
        batch_size: The rows of each step.
        learning_rate: The rate at the first step.
        weight_decay: Adam's L2 penalty.
        random_state: Decides the starting point, the batches and the held-out rows.

    Attributes:
        method_: The name of the method that was fitted.
        strength_: Its strength.
        z_columns_: The features that are not read.
        validation_: The metrics behind the choice, a row for each strength; None if there was no choice.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations.
    """

    def fit(self, X: Any, y: ArrayLike, z: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Chooses a strength, if there is a choice, and trains.

        Args:
            X: The features: an array, a sparse matrix, or a table with strings and missing values.
            y: The labels.
            z: The attribute in any coding, or a table of several, whose combinations are the levels. Rows
                where it is None or NaN count in the task loss only.
            sample_weight: Each row's weight, in the loss, the penalty and the choice of a strength.

        Returns:
            The estimator.
        """
        check_same_rows(X=X, y=y, z=z, sample_weight=sample_weight)
        x = self._checked(X, reset=True)
        self.classes_, labels = read_classes(y)
        weights = read_weights(sample_weight, len(labels))
        return self._fit(x, y=labels, z=z, weights=weights, labels=len(self.classes_))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.exp(self._outputs(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._outputs(X).argmax(1)
        return self.classes_[best]


class InvariantRegressor(RegressorMixin, _Learner):
    """An MMD-regularised regressor: ``InvariantClassifier`` for a real-valued Y, with the same arguments.

    The loss is the squared error on Y standardised, and the conditional penalty is a conditional HSIC. The
    baselines need (y, z) groups, so ``method`` is "none" or a penalty. The column "accuracy" of
    ``validation_`` holds R².
    """

    def fit(self, X: Any, y: ArrayLike, z: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Chooses a strength, if there is a choice, and trains.

        Args:
            X: The features: an array, a sparse matrix, or a table with strings and missing values.
            y: The targets.
            z: The attribute in any coding, or a table of several, whose combinations are the levels. Rows
                where it is None or NaN count in the task loss only.
            sample_weight: Each row's weight, in the loss, the penalty and the choice of a strength.

        Returns:
            The estimator.
        """
        check_same_rows(X=X, y=y, z=z, sample_weight=sample_weight)
        x, target = self._checked(X, reset=True), read_targets(y)
        weights = read_weights(sample_weight, len(target))
        self._centre = np.average(target, weights=weights)
        self._spread = np.average((target - self._centre) ** 2, weights=weights) ** 0.5 or 1.0
        return self._fit(x, y=(target - self._centre) / self._spread, z=z, weights=weights, labels=None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X)[:, 0] * self._spread + self._centre
