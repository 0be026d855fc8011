"""The parameters of the `lightgbm` learner. Only these pass: LightGBM has others that name files and hosts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import orjson
from marshmallow import ValidationError, fields, validate

from fairloop.arrays import Json
from fairloop.checks import Whole, checked, choice, number
from fairloop.errors import InputError, field_errors, unknown

if TYPE_CHECKING:
    from fairloop.features.encoder import Encoder

_LARGE = 10**9
# By the name that LGBMClassifier uses: the check, and LightGBM's own name if that differs.
_PARAMETERS: dict[str, tuple[fields.Field[Any], str | None]] = {
    "n_estimators": (Whole(1, 5000), "num_iterations"),
    "learning_rate": (number(0, 10, above=True), None),
    "num_leaves": (Whole(2, 1024), None),
    "max_depth": (Whole(-1, 1024), None),
    "min_child_samples": (Whole(1, _LARGE), "min_data_in_leaf"),
    "min_child_weight": (number(0, _LARGE), "min_sum_hessian_in_leaf"),
    "min_split_gain": (number(0, _LARGE), "min_gain_to_split"),
    "subsample": (number(0.1, 1), "bagging_fraction"),
    "subsample_freq": (Whole(0, _LARGE), "bagging_freq"),
    "colsample_bytree": (number(0, 1, above=True), "feature_fraction"),
    "reg_alpha": (number(0, _LARGE), "lambda_l1"),
    "reg_lambda": (number(0, _LARGE), "lambda_l2"),
    "max_bin": (Whole(2, 4096), None),
    "max_delta_step": (number(0, _LARGE), None),
    "path_smooth": (number(0, _LARGE), None),
    "extra_trees": (fields.Boolean(), None),
    "boosting_type": (choice(["gbdt", "dart"]), "boosting"),
    "class_weight": (choice(["balanced"]), None),
    "scale_pos_weight": (number(0, _LARGE, above=True), None),
    "monotone_constraints": (fields.Dict(fields.String(), fields.Integer(validate=validate.OneOf([-1, 0, 1]))), None),
}
_ALIASES = {alias: name for name, (_, alias) in _PARAMETERS.items() if alias}


class LightgbmParameters(fields.Dict):
    """A mapping, or its JSON as a command line gives it."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            given = fields.Dict(fields.String()).deserialize(orjson.loads(value) if isinstance(value, str) else value)
            named = {_ALIASES.get(name, name): each for name, each in given.items()}
            if len(named) < len(given):
                raise ValidationError("A parameter is given under two of its names.")
            return checked(named, {name: check for name, (check, _) in _PARAMETERS.items()})
        except orjson.JSONDecodeError:
            raise ValidationError('Must be a JSON object, such as {"num_leaves": 8}.') from None
        except InputError as error:
            raise ValidationError(str(error)) from None


def classifier_parameters(given: Mapping[str, Any], encoder: "Encoder | None") -> Json:
    """For LGBMClassifier: the user's, with constraints by the matrix's columns, and those that make a fit repeat."""
    parameters = {"n_jobs": 1, "deterministic": True, "force_col_wise": True, **given}
    if (signs := parameters.pop("monotone_constraints", None)) and encoder:
        if absent := [name for name in signs if name not in encoder.numbers]:
            with field_errors("learner_params"):
                raise InputError(unknown("number column in `monotone_constraints`", absent[0], encoder.numbers))
        by_feature = ([signs.get(feature.name, 0)] + [0] * (feature.width - 1) for feature in encoder.features)
        parameters["monotone_constraints"] = [sign for own in by_feature for sign in own]
    return parameters
