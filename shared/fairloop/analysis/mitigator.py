"""What the mitigations share as scikit-learn classifiers: reading the rows, fitting and predicting."""

import warnings
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from fairloop.analysis import estimator_columns, estimator_rows
from fairloop.analysis.settings import COMPARE_FIELDS
from fairloop.arrays import Array, Matrix, one_thread, with_groups
from fairloop.campaign.settings import SETTING_FIELDS
from fairloop.checks import checked
from fairloop.errors import InputError, listing
from fairloop.evidence.samples import Sample
from fairloop.fairness.decisions import group_settings, group_table, read_groups
from fairloop.fairness.goal import Goal, default_min_ratio
from fairloop.fairness.groups import Groups
from fairloop.features.encoder import Encoder
from fairloop.features.roles import refuse
from fairloop.features.sensitive import read_sensitive
from fairloop.learners import make_learner
from fairloop.learners.base import Scorer
from fairloop.learners.classifiers import is_trained
from fairloop.learners.estimators import EstimatorLearner
from fairloop.learners.own_columns import GivenRows
from fairloop.rules import MITIGATIONS
from fairloop.rules.group_model import CERTAIN, GroupModel
from fairloop.rules.problem import Problem, labeled_problem
from fairloop.rules.rules import DecisionRule
from fairloop.tables.indexes import check_same_rows
from fairloop.tables.text import key


class Mitigator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the five classifiers share. `_method` names the mitigation."""

    _method: str
    left_out_: dict[Any, str]  # by a column's name, or else its place: why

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
    ) -> None:
        """Set the goal and the model to mitigate.

        Args:
            estimator: A scikit-learn classifier, a learner's name, or None for logistic regression. One that is
                already trained goes in a `FrozenEstimator`.
            metric: The metric whose gap is limited.
            max_gap: The gap to stay within; else 0.05.
            min_ratio: The least that the lowest group's rate over the highest's may be. It is 0.8 for parity if
                no `max_gap` is given.
            min_accuracy: The accuracy that fairness may not push the model under.
            selection_rate: Say yes to this share of people. Only `Thresholds` takes it.
            cutoff: The probability from which a yes pays. Only `Thresholds` takes another than 0.5.
            intersect: Whether the goal is for the intersections of several sensitive columns, or for each alone.
            group_aware: Whether the model reads the group. `predict` then needs `sensitive_features` too.
            positive: The class whose rates are compared; else the later one in sorted order.
            random_state: Seed of every random choice.
            bands: Cut points for a sensitive feature of numbers, as in `[40]` for a lone one, or `{"age": [40]}`.
            missing: Further words and numbers that mean no value, in `X` and in the groups.
            not_missing: Words that are real values, as "None" may be a group.
            categorical: Columns whose numbers are codes: sensitive features, or those of `X`, by name or else place.
            keep: Columns of `X` to use though they copy a sensitive feature or the label. `left_out_` has the others.
        """
        self.estimator = estimator
        self.metric = metric
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.min_accuracy = min_accuracy
        self.selection_rate = selection_rate
        self.cutoff = cutoff
        self.intersect = intersect
        self.group_aware = group_aware
        self.positive = positive
        self.random_state = random_state
        self.bands = bands
        self.missing = missing
        self.not_missing = not_missing
        self.categorical = categorical
        self.keep = keep

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: Any, y: Any, sensitive_features: Any = None, pool: Any = None, pool_sensitive_features: Any = None
    ) -> Self:
        """Fit the model, and mitigate its gap.

        Args:
            X: A DataFrame, or an array of numbers, best standardised. Your own classifier gets it in this form.
            y: Labels of two classes.
            sensitive_features: Each row's group, in one column or several.
            pool: Unlabeled rows that are a random sample of the population, if those of `X` are not.
            pool_sensitive_features: The groups of those rows.

        Returns:
            The fitted classifier.
        """
        check_same_rows({"X": X, "y": y, "sensitive_features": sensitive_features})
        check_same_rows({"pool": pool, "pool_sensitive_features": pool_sensitive_features})
        self._passes_rows = estimator_rows.gets_given_rows(self.estimator, X, group_aware=self.group_aware)
        is_raw = (
            self._passes_rows or estimator_rows.has_other_cells(X) or np.size(self.categorical) or np.size(self.missing)
        )
        if is_raw := is_raw and not sparse.issparse(X):
            validate_data(self, X, skip_check_array=True)
            check_consistent_length(X, y := column_or_1d(y, warn=True))
        else:
            y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)[1]
        self._names = list(X.columns) if isinstance(X, pd.DataFrame) else None
        labels, groups = self._inspect(X, y, sensitive_features)
        self._encoder: Encoder | None = estimator_rows.encoder_for(self._clean(X), self._columns) if is_raw else None
        features, rows = self._features(X), self._given(X) if pool is None else self._given(X, pool)
        if (pool is None) != (pool_sensitive_features is None):
            raise InputError("Give `pool` and `pool_sensitive_features` together.")
        if pool is not None:
            pool = self._features(pool, len(y))
            in_pool = self._groups(pool_sensitive_features, pool.shape[0]).coded_as(groups)
            groups = Groups(groups.codes, in_pool.keys, in_pool.names)
        self.groups_, self._group_keys = groups.names, groups.keys
        if pool is not None:
            pool = Sample(self._design(pool, in_pool.codes), in_pool.codes, np.zeros(0))
        with one_thread():
            labeled = Sample(self._design(features, groups.codes), groups.codes, labels)
            problem = self._problem(labeled, pool, groups, rows)
            rule = self._mitigate(problem)
        # The training rows are not kept.
        self.scorer_, self.rule_ = estimator_rows.reading(None, problem.scorer, rule)
        if self.rule_.cell_weights is not None:
            self.sample_weight_ = self.rule_.cell_weights[groups.codes, labels]
        return self

    def _inspect(self, X: Any, y: Array, sensitive_features: Any) -> tuple[Array, Groups]:
        """Settle how the columns are read, as a campaign would. Returns the labels' codes, and the groups."""
        sensitive = _sensitive(np.zeros(len(y)) if sensitive_features is None else sensitive_features, len(y))
        own = group_settings(sensitive, bands=self.bands, missing=self.missing, not_missing=self.not_missing)
        sensitive = sensitive.rename_columns(own.sensitive)
        codes = [each.name for each in sensitive.schema if pa.types.is_dictionary(each.type)]
        codes += estimator_columns.placed("categorical", self.categorical, X, own.sensitive)
        kept = estimator_columns.placed("keep", self.keep, X)
        self._columns = replace(own, categorical=codes, keep=kept, text=(), group_aware=self.group_aware)
        labels = self._encode_labels(y)
        refuse([each.question for each in read_sensitive(sensitive, self._columns) if each.question])
        groups = read_groups(sensitive, self._columns)
        self._clean, self.left_out_ = estimator_columns.Cleaning(own.further_missing, {}), {}
        if sensitive_features is None:
            warnings.warn("No `sensitive_features` were given, so nothing is mitigated.", UserWarning, stacklevel=3)
            return labels, groups
        whole = self._clean
        self._clean, self.left_out_ = estimator_columns.inspected(X, labels, groups.codes, sensitive, self._columns)
        if self.left_out_:
            if is_trained(self.estimator):
                estimator_columns.check_unread(self.estimator, whole(X), self._clean(X), self.left_out_)
            warnings.warn(estimator_columns.reasons(self.left_out_), UserWarning, stacklevel=3)
        return labels, groups

    def _groups(self, sensitive_features: Any, rows: int) -> Groups:
        return read_groups(_sensitive(sensitive_features, rows), self._columns)

    def _encode_labels(self, y: Array) -> Array:
        check_classification_targets(y)
        missing = self._columns.further_missing
        if missing and (odd := [each for each in np.unique(y).tolist() if key(each) in missing]):
            raise InputError(f"`y` has {listing(odd)}, which is under `missing`. Give rows with no label as `pool`.")
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise InputError(f"Only binary classification is supported. The type of the target is {kind}.")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("`y` has only one class. A classifier needs rows of both.")
        if self.positive is not None and self.positive not in self.classes_.tolist():
            raise InputError(f"`positive` is {self.positive!r}, but the classes are {listing(self.classes_.tolist())}.")
        positive = 1 if self.positive is None else self.classes_.tolist().index(self.positive)
        self._places = np.array([1 - positive, positive])  # in `classes_`, by code
        return np.asarray(y == self.classes_[positive], dtype=np.int8)

    def _problem(self, labeled: Sample, pool: Sample | None, groups: Groups, rows: GivenRows | None) -> Problem:
        setting = "logistic" if self.estimator is None else self.estimator
        given = {each.name: value for each in fields(Goal) if (value := getattr(self, each.name)) is not None}
        given.setdefault("min_ratio", default_min_ratio(given))
        goal = Goal(**checked(given, {name: SETTING_FIELDS[name] for name in given}))
        given = {"seed": self.random_state or 0} | ({} if hasattr(setting, "fit") else {"learner": setting})
        seed = checked(given, {name: COMPARE_FIELDS[name] for name in given})["seed"]
        learner = make_learner(setting, labels=self.classes_[self._places].tolist(), seed=seed)
        learner = replace(learner, columns=rows) if isinstance(learner, EstimatorLearner) else learner
        compared = groups.families(intersect=goal.intersect)
        if why := MITIGATIONS[self._method].refusal(goal, learner, sum(len(family.names) for family in compared)):
            raise InputError(why)
        known = GroupModel(CERTAIN * np.eye(labeled.matrix.shape[1], len(groups.names))) if self.group_aware else None
        return labeled_problem(labeled, groups, goal=goal, learner=learner, seed=seed, pool=pool, group_model=known)

    def _mitigate(self, problem: Problem) -> DecisionRule:
        return MITIGATIONS[self._method].fit(problem)

    def _given(self, *tables: Any) -> GivenRows | None:
        return estimator_rows.given_rows(self._names, *map(self._clean, tables)) if self._passes_rows else None

    def _features(self, X: Any, first_row: int = 0) -> Matrix:
        X = self._clean(X)
        if self._encoder:
            features = estimator_rows.encoded(self._encoder, validate_data(self, X, skip_check_array=True, reset=False))
        else:
            features = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return estimator_rows.numbered(features, first_row) if self._passes_rows else features

    def _design(self, features: Matrix, groups: Array | None) -> Matrix:
        ones = np.ones((features.shape[0], 1))
        if isinstance(features, np.ndarray):
            matrix = np.hstack([features, ones])
        else:
            matrix = sparse.csr_array(sparse.hstack([features, ones], format="csr"))
        return with_groups(matrix, groups, len(self.groups_)) if self.group_aware and groups is not None else matrix

    def _applied(self, X: Any, sensitive_features: Any) -> tuple[DecisionRule, Scorer, Matrix]:
        """The rule and the scorer for these rows, and their matrix."""
        check_is_fitted(self, "rule_")
        features, codes = self._features(X), None
        if self.group_aware:
            if sensitive_features is None:
                raise InputError("This model is `group_aware`, so it needs `sensitive_features` to predict.")
            check_same_rows({"X": X, "sensitive_features": sensitive_features})
            known = Groups(np.zeros(0), self._group_keys, self.groups_)
            codes = self._groups(sensitive_features, features.shape[0]).coded_as(known).codes
        scorer, rule = estimator_rows.reading(self._given(X), self.scorer_, self.rule_)
        return rule, scorer, self._design(features, codes)

    def _margins(self, X: Any, sensitive_features: Any) -> Array:
        rule, scorer, matrix = self._applied(X, sensitive_features)
        return rule.margins(scorer, matrix)

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> Array:
        """Give each row's probability of each of `classes_`. `Thresholds` decides at other cutoffs than 0.5.

        Args:
            X: Rows, as in `fit`.
            sensitive_features: Each row's group; needed only with `group_aware`.
        """
        rule, scorer, matrix = self._applied(X, sensitive_features)
        return np.asarray(rule.deciding_scorer(scorer).predict_proba(matrix)[:, self._places])

    def decision_function(self, X: Any, sensitive_features: Any = None) -> Array:
        """Give a number that is positive where the decision is `classes_[1]`. Mitigated, it is no log-odds.

        Args:
            X: Rows, as in `fit`.
            sensitive_features: Each row's group; needed only with `group_aware`.
        """
        return self._margins(X, sensitive_features) * (1 if self._places[1] else -1)

    def predict(self, X: Any, sensitive_features: Any = None) -> Array:
        """Give each row's mitigated decision.

        Args:
            X: Rows, as in `fit`.
            sensitive_features: Each row's group; needed only with `group_aware`.
        """
        is_positive = self._margins(X, sensitive_features) > 0
        return np.asarray(self.classes_[self._places[is_positive.astype(int)]])

    def score(self, X: Any, y: Any, sample_weight: Any = None, sensitive_features: Any = None) -> float:
        """Give the accuracy of the decisions.

        Args:
            X: Rows, as in `fit`.
            y: The true labels.
            sample_weight: A weight for each row.
            sensitive_features: Each row's group; needed only with `group_aware`.
        """
        from sklearn.metrics import accuracy_score

        check_same_rows({"X": X, "y": y, "sample_weight": sample_weight})
        return float(accuracy_score(y, self.predict(X, sensitive_features), sample_weight=sample_weight))


def _sensitive(sensitive_features: Any, rows: int) -> pa.Table:
    table = group_table(sensitive_features, "sensitive_features")
    if table.num_rows != rows:
        raise InputError(f"The sensitive features have {table.num_rows:,} rows, but the features have {rows:,}.")
    return table
