"""Scorers and decision rules in ONNX. Each follows the NumPy code of its class."""

import numpy as np

from fairloop.arrays import Array
from fairloop.learners.additive import Additive
from fairloop.learners.base import Scorer
from fairloop.learners.boosted import Boosted
from fairloop.learners.cfa.learner import RobustPredictor
from fairloop.learners.combined import Blend, Network
from fairloop.learners.estimators import MIN_PROBABILITY, FittedEstimator
from fairloop.learners.logistic import Logistic
from fairloop.onnx_export.converters import class_scores, tree_sums
from fairloop.onnx_export.features import Features
from fairloop.onnx_export.graph import DOUBLE, INT64, Graph, NotConvertibleError
from fairloop.rules.group_model import GroupModel
from fairloop.rules.rules import Argmax, Cutoff, Predictor, Refitted, Thresholded

_VOTE_PRECISION = 1e5  # a forest's tied votes stay tied, though single precision sums them


class PredictorGraph:
    """Adds the parts of a predictor to a graph. Every result is a tensor of doubles, or of class codes."""

    def __init__(self, graph: Graph, features: Features, width: int) -> None:
        self._graph, self._op, self._features, self._width = graph, graph.op, features, width
        self._added: dict[int, str] = {}  # by scorer, since a rule and the probability may share one

    def decision(self, predictor: Predictor) -> str:
        scorer, op = predictor.scorer, self._op
        match rule := predictor.rule:
            case Argmax() if isinstance(scorer, FittedEstimator):
                votes = op("Round", op("Mul", self._output(scorer), _VOTE_PRECISION))
                return op("Gather", np.array(scorer.codes, dtype=np.int64), op("ArgMax", votes, axis=1))
            case Argmax() if isinstance(scorer, RobustPredictor):
                return op("ArgMax", self._output(scorer), axis=1)
            case Argmax():
                margins = self._log_odds(scorer)
            case Cutoff():
                margins = op("Sub", self._log_odds(scorer), float(rule.threshold))
            case Refitted():
                margins = self._log_odds(rule.scorer)
            case Thresholded():
                prices = op("MatMul", self._membership(rule.group_model), rule.prices.T.astype(np.float64))
                if_negative, if_positive = (self._graph.columns(prices, [label]) for label in (0, 1))
                positive = op("Sigmoid", self._log_odds(rule.calibrated or scorer))
                gain = op("Mul", positive, op("Sub", 1.0, if_positive))
                margins = op("Sub", gain, op("Mul", op("Sub", 1.0, positive), op("Add", 1.0, if_negative)))
            case _:
                raise NotConvertibleError(f"the decision rule {type(rule).__name__}", "it has no converter")
        return self._graph.cast(op("Greater", margins, 0.0), INT64)

    def probability(self, scorer: Scorer) -> str:
        """Of the positive class."""
        if isinstance(scorer, FittedEstimator):
            return self._op("MatMul", self._output(scorer), (np.array(scorer.codes)[:, None] == 1).astype(float))
        if isinstance(scorer, RobustPredictor):
            return self._graph.columns(self._output(scorer), [1])
        return self._op("Sigmoid", self._output(scorer))

    def _log_odds(self, scorer: Scorer) -> str:
        if not isinstance(scorer, FittedEstimator | RobustPredictor):
            return self._output(scorer)
        positive = self._op("Clip", self.probability(scorer), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return self._op("Log", self._op("Div", positive, self._op("Sub", 1.0, positive)))

    def _output(self, scorer: Scorer) -> str:
        if id(scorer) not in self._added:
            self._added[id(scorer)] = self._add(scorer)
        return self._added[id(scorer)]

    def _add(self, scorer: Scorer) -> str:
        """The log-odds; from a scorer that may have more than two classes, their probabilities."""
        op = self._op
        match scorer:
            case Logistic():
                return self._product(scorer.weights[:, None])
            case Boosted(trees=None):
                return self._additive(scorer.additive)
            case Boosted() if scorer.trees:
                sums = tree_sums(self._graph, scorer.trees, self._features.matrix)
                return op("Add", self._additive(scorer.additive), op("Mul", sums, float(scorer.tree_weight)))
            case Blend():
                members = self._graph.side_by_side([self._log_odds(member) for member in scorer.members])
                return op("MatMul", members, np.array(scorer.shares, dtype=float)[:, None])
            case Network():
                return self._network(scorer.layers)
            case RobustPredictor():
                return op("Softmax", self._network([np.column_stack(layer).T for layer in scorer.layers]))
            case FittedEstimator():
                return class_scores(self._graph, scorer, self._features, self._width)
        raise NotConvertibleError(f"the scorer {type(scorer).__name__}", "it has no converter")

    def _product(self, weights: Array) -> str:
        return self._graph.cast(self._op("MatMul", self._features.matrix, weights.astype(np.float32)), DOUBLE)

    def _network(self, layers: list[Array]) -> str:
        values = self._product(layers[0])
        for layer in (layer.astype(float) for layer in layers[1:]):
            values = self._op("Add", self._op("MatMul", self._op("Relu", values), layer[:-1]), layer[-1])
        return values

    def _additive(self, additive: Additive) -> str:
        """A curve is its first value, plus each segment's slope times how far the value reaches into the segment."""
        op, curves = self._op, additive.curves
        linear = op("Add", self._product(additive.weights[:, None]), float(sum(curve.values[0] for curve in curves)))
        segments = [
            (curve.column, start, length, rise / length)
            for curve in curves
            for start, length, rise in zip(curve.knots, np.diff(curve.knots), np.diff(curve.values), strict=False)
        ]
        if not segments:
            return linear
        columns, starts, lengths, slopes = np.array(segments).T
        values = self._graph.cast(self._graph.columns(self._features.matrix, columns), DOUBLE)
        reach = op("Min", op("Relu", op("Sub", values, starts)), lengths)
        return op("Add", linear, op("MatMul", reach, slopes[:, None]))

    def _membership(self, model: GroupModel) -> str:
        odds = self._product(model.weights)
        for group, scorer in model.boosted.items():
            odds = self._op("Add", odds, self._op("Mul", self._log_odds(scorer), np.eye(model.weights.shape[1])[group]))
        if model.against_rest:
            odds = self._op("Log", self._op("Add", self._op("Sigmoid", odds), 1e-300))
        return self._op("Softmax", odds)
