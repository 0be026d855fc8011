"""The mitigations as scikit-learn classifiers."""

from typing import Any

from fairloop.analysis.mitigator import Mitigator
from fairloop.rules.problem import Problem
from fairloop.rules.rules import DecisionRule


class Reweighing(Mitigator):
    """Weights for the rows by group and label (Kamiran and Calders), kept in `sample_weight_`.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y, sex = X[:, 0] + X[:, 1] / 2 > 0, np.where(X[:, 1] > X[::-1, 0] / 2, "F", "M")
        >>> model = Reweighing(max_gap=0.1).fit(X, y, sensitive_features=sex)
        >>> fairloop.gap(y, model.predict(X), groups=sex) < fairloop.gap(y, y, groups=sex)
        True
        >>> model.score(X, y) > 0.75, model.decision_function(X).shape, model.predict_proba(X).shape
        (True, (400,), (400, 2))
    """

    _method = "reweighing"

    def __init__(
        self,
        estimator: Any = None,
        *,
        metric: str = "demographic_parity",
        max_gap: float | None = None,
        min_ratio: float | None = None,
        min_accuracy: float | None = None,
        selection_rate: float | None = None,
        cutoff: float = 0.5,
        intersect: bool = True,
        group_aware: bool = False,
        positive: Any = None,
        random_state: int = 0,
        bands: Any = None,
        missing: Any = (),
        not_missing: Any = (),
        categorical: Any = (),
        keep: Any = (),
        power: float | None = None,
    ) -> None:
        """Set the goal and the model to mitigate.

        Args:
            estimator, metric, max_gap, min_ratio, min_accuracy, selection_rate, cutoff: As for `Thresholds`.
            intersect, group_aware, positive, random_state: As for `Thresholds`.
            bands, missing, not_missing, categorical, keep: As for `Thresholds`.
            power: The power that the paper's weights are raised to; else the least that meets `max_gap`.
        """
        super().__init__(
            estimator,
            metric=metric,
            max_gap=max_gap,
            min_ratio=min_ratio,
            min_accuracy=min_accuracy,
            selection_rate=selection_rate,
            cutoff=cutoff,
            intersect=intersect,
            group_aware=group_aware,
            positive=positive,
            random_state=random_state,
            bands=bands,
            missing=missing,
            not_missing=not_missing,
            categorical=categorical,
            keep=keep,
        )
        self.power = power

    def _mitigate(self, problem: Problem) -> DecisionRule:
        from fairloop.rules.reweighing import fit

        return fit(problem, self.power)


class Penalty(Mitigator):
    """Logistic regression with a fairness term in its loss, as weak as meets `max_gap`.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y, sex = X[:, 0] + X[:, 1] / 2 > 0, np.where(X[:, 1] > X[::-1, 0] / 2, "F", "M")
        >>> model = Penalty(max_gap=0.1).fit(X, y, sensitive_features=sex)
        >>> fairloop.gap(y, model.predict(X), groups=sex) < fairloop.gap(y, y, groups=sex)
        True
        >>> model.score(X, y) > 0.75, model.decision_function(X).shape, model.predict_proba(X).shape
        (True, (400,), (400, 2))
    """

    _method = "penalty"


class Reductions(Mitigator):
    """Fairlearn's ExponentiatedGradient, with a fixed blend of its classifiers in place of a random draw.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y, sex = X[:, 0] + X[:, 1] / 2 > 0, np.where(X[:, 1] > X[::-1, 0] / 2, "F", "M")
        >>> model = Reductions(max_gap=0.1).fit(X, y, sensitive_features=sex)
        >>> fairloop.gap(y, model.predict(X), groups=sex) < fairloop.gap(y, y, groups=sex)
        True
        >>> model.score(X, y) > 0.75, model.decision_function(X).shape, model.predict_proba(X).shape
        (True, (400,), (400, 2))
    """

    _method = "reductions"


class Adversarial(Mitigator):
    """Adversarial debiasing through Fairlearn. Fitting needs PyTorch; predicting does not.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y, sex = X[:, 0] + X[:, 1] / 2 > 0, np.where(X[:, 1] > X[::-1, 0] / 2, "F", "M")
        >>> model = Adversarial(max_gap=0.1).fit(X, y, sensitive_features=sex)
        >>> fairloop.gap(y, model.predict(X), groups=sex) < fairloop.gap(y, y, groups=sex)
        True
        >>> model.score(X, y) > 0.75, model.decision_function(X).shape, model.predict_proba(X).shape
        (True, (400,), (400, 2))
    """

    _method = "adversarial"


class Thresholds(Mitigator):
    """The plain model, with each group's threshold moved by as little as meets `max_gap`.

    Example:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y, sex = X[:, 0] + X[:, 1] / 2 > 0, np.where(X[:, 1] > X[::-1, 0] / 2, "F", "M")
        >>> model = Thresholds(max_gap=0.1).fit(X, y, sensitive_features=sex)
        >>> fairloop.gap(y, model.predict(X), groups=sex) < fairloop.gap(y, y, groups=sex)
        True
        >>> model.score(X, y) > 0.75, model.decision_function(X).shape, model.predict_proba(X).shape
        (True, (400,), (400, 2))
    """

    _method = "thresholds"
