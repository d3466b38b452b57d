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
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cfinv.errors import CfinvError, unknown
from cfinv.levels import Levels, check_same_rows, read_levels, refuse_placeholder
from cfinv.structure import Structure
from estimators.cells import comparable
from estimators.kernel.inputs import check_rows, measurements
from estimators.mitigation.methods import METHODS, Method, resolve
from estimators.sweeps.choice import choose
from estimators.sweeps.metrics import COLLAPSED_BELOW, Rows, collapsed, has_power, signature_metrics
from estimators.sweeps.runner import SweepPlan
from estimators.sweeps.runs import ERM, Run, Trained
from estimators.sweeps.shifts import REPLICATES
from estimators.tabular.batches import TrainingSet
from estimators.tabular.grid import HONOURED, fit_grid, train_runs
from estimators.tabular.networks import Network

_STRENGTHS = (0, 2, 8, 32, 128, 512, 2048)
_HSIC_BOOST = 32  # an HSIC is much smaller than the squared MMD of the same dependence
_FEWEST_EPOCHS = 3
_VALIDATION_SHARE = 0.25
_MOST_VALIDATION_ROWS = 10_000
_FEWEST_ROWS_TO_CHOOSE = 100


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
        planned = self._plan(labels)
        if z is None and planned.methods.keys() != {ERM}:
            warnings.warn("fit got no z, so this model is not penalised; call fit(X, y, z=z)", stacklevel=3)
            planned = SweepPlan([Run(ERM, 0.0, 0)], METHODS, self.rule)
        levels = np.full(len(y), -1) if z is None else self._levels(z, len(y))
        signature = planned.methods[planned.runs[-1].method].signature
        if signature and not comparable(signature, y=y, z=levels):
            raise CfinvError("no label has rows at two levels of z, so the penalty has nothing to compare")
        self._scaler = (MaxAbsScaler() if sparse.issparse(x) else StandardScaler()).fit(x)
        seed = int(check_random_state(self.random_state).randint(2**31))
        rows = TrainingSet(self._scaler.transform(x), y, levels, seed)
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

    def _levels(self, z: ArrayLike, rows: int) -> np.ndarray:
        """Codes with -1 for unknown, or standardised measurements with NaN."""
        check_rows("z", np.shape(z), (rows,))
        if self.continuous_z and self.partial_z:
            raise CfinvError("partial_z would be ignored: a continuous z is unknown only where it is NaN")
        if self.continuous_z:
            values, known = measurements(z, "z")
            if len(found := np.unique(values[known])) > 1:
                return np.where(known, (values - found.mean()) / found.std(), np.nan)
        elif len((levels := _noted(read_levels(z, "z", partial=self.partial_z))).names) > 1:
            if len(levels.names) > 2 and any(number % 1 for number in levels.numbers or ()):
                raise CfinvError("z is not made of whole numbers; for a measurement, pass continuous_z=True")
            return levels.codes
        raise CfinvError("z needs two known values or more")

    def _choose(self, rows: TrainingSet, planned: SweepPlan, network: Network, labels: int | None) -> Run:
        """Train every candidate at once on most of the rows, and apply the rule to the rest."""
        if len(rows.y) < _FEWEST_ROWS_TO_CHOOSE:
            raise CfinvError(f"choosing takes {_FEWEST_ROWS_TO_CHOOSE} rows; give strength a number")
        shuffled = np.random.default_rng(rows.seed).permutation(len(rows.y))
        parts = np.split(shuffled, [min(round(_VALIDATION_SHARE * len(shuffled)), _MOST_VALIDATION_ROWS)])
        held, kept = (TrainingSet(rows.x[part], rows.y[part], rows.z[part], rows.seed) for part in parts)
        structure = Structure(self.structure)
        trained = train_runs(planned.methods, [kept], network, labels, {"held": held.x}, planned.runs)
        validation = pd.DataFrame(_validated(each, held, structure) for each in trained)
        self.validation_ = validation.drop(columns=REPLICATES)
        chosen = choose(validation, self.rule, has_power(structure, y=held.y, z=held.z))
        if chosen is None:
            raise CfinvError("at every strength the model gave nearly all rows one answer; set a weaker one")
        if self.rule == "signature" and not self.validation_["signature_holds"].any():
            message = "the signature holds at no strength; the nearest accurate one is used (validation_)"
            warnings.warn(message, stacklevel=4)
        return chosen

    def _outputs(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, x, reset=False, accept_sparse="csr", dtype=float)
        if sparse.issparse(rows) and isinstance(self._scaler, StandardScaler):
            rows = rows.toarray()
        return self._network(self._scaler.transform(rows))


def _noted(levels: Levels) -> Levels:
    """An estimator has no report, so it warns of the spellings that were merged."""
    for note in levels.notes:
        warnings.warn(note, stacklevel=2)
    return levels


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

    Z is needed only in ``fit``, and is requested through metadata routing by default. The features are
    standardised. The penalty aims at the signature of counterfactual invariance, which is necessary for
    invariance and not sufficient.

    Args:
        structure: "anti-causal", "causal-confounded" or "causal-selected". It decides the penalty.
        method: A name in ``METHODS`` or a ``Method``, in place of the penalty that the structure implies.
            Its hooks must be ``row_weights`` and ``objective``.
        strength: A number; or a list, or "auto" for a default list, to choose from by ``rule`` on
            a held-out quarter of the rows. The model is then fitted on all of them.
        rule: "signature", "worst-group" or "balanced".
        continuous_z: Whether Z is a measurement, for which the penalty is HSIC.
        partial_z: Negative numbers in Z mean unknown. Otherwise they are levels.
        hidden: The widths of the ReLU layers; () is logistic regression.
        steps: Those of Adam. The default is 400, or three passes over the rows if that is more.
        batch_size: The rows of each step.
        learning_rate: The rate at the first step.
        weight_decay: Adam's L2 penalty.
        random_state: Decides the starting point, the batches and the held-out rows.

    Attributes:
        method_: The name of the method that was fitted.
        strength_: Its strength.
        validation_: The metrics behind the choice, a row for each strength; None if there was no choice.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, z: ArrayLike | None = None) -> Self:
        """Chooses a strength, if there is a choice, and trains.

        Args:
            X: The features, dense or sparse.
            y: The labels.
            z: The attribute, in any coding. Rows where it is None or NaN count in the task loss only.

        Returns:
            The estimator.
        """
        check_same_rows(X=X, y=y, z=z)
        x, target = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        if pd.isna(target).any():
            raise CfinvError("y holds None, but every row needs a label; drop such rows")
        check_classification_targets(target)
        is_declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        levels = _noted(read_levels(y if is_declared else target, "y", is_label=True))
        if not levels.known.all():
            raise CfinvError(f"y holds {str(target[~levels.known][0])!r}, but every row needs a label")
        if len(levels.names) < 2:
            raise CfinvError("y has only one class, so there is nothing to learn")
        # scikit-learn wants the classes as they were given, and in numpy's order.
        refuse_placeholder(levels)
        given = pd.Series(target).groupby(levels.codes).agg(lambda own: own.mode()[0]).to_numpy(target.dtype)
        self.classes_, ranks = np.unique(given, return_inverse=True)
        return self._fit(x, ranks[levels.codes], z, len(given))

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

    def fit(self, X: ArrayLike, y: ArrayLike, z: ArrayLike | None = None) -> Self:
        """Chooses a strength, if there is a choice, and trains.

        Args:
            X: The features, dense or sparse.
            y: The targets.
            z: The attribute, in any coding. Rows where it is None or NaN count in the task loss only.

        Returns:
            The estimator.
        """
        check_same_rows(X=X, y=y, z=z)
        x, target = validate_data(self, X, y, accept_sparse="csr", dtype=float, y_numeric=True)
        self._centre, self._spread = target.mean(), target.std() or 1.0
        return self._fit(x, (target - self._centre) / self._spread, z, None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._outputs(X)[:, 0] * self._spread + self._centre
