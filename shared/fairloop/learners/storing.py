"""scikit-learn estimators as text: skops for their parts, and LightGBM's and XGBoost's own formats for their trees."""

import base64
import copy
import io
import re
import zipfile
from typing import Any

import orjson

from fairloop.errors import InputError, listing
from fairloop.learners.classifiers import library_of, parts_of

_PLAIN_DATA = re.compile(
    r"numpy\.(dtype|number|integer|floating)|builtins\.object|collections\.OrderedDict"
    r"|scipy\.sparse\._cs[rc]\.cs[rc]_(array|matrix)"
)
_OTHER_CLASSES = {
    "lightgbm.sklearn.LGBMClassifier",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
    "sklearn.compose._column_transformer.make_column_selector",
}
_SCHEMA = "schema.json"


def dump_estimator(estimator: Any) -> str:
    """The same text for the same estimator. Refuses what could not be loaded again."""
    import skops.io

    trees = {id(part._Booster): _saved_trees(part) for part in _with_trees(estimator)}
    try:
        stored = skops.io.dumps(copy.deepcopy(estimator, trees) if trees else estimator)
    except (TypeError, ValueError) as error:
        raise InputError(f"This model cannot be saved: {error}") from error
    _trusted_types(stored, "This model cannot be saved: it")
    return base64.b64encode(_repeatable(stored)).decode()


def load_estimator(text: str) -> Any:
    import skops.io

    stored = base64.b64decode(text)
    try:
        estimator = skops.io.loads(stored, trusted=_trusted_types(stored, "The stored model"))
    except ModuleNotFoundError as error:
        raise InputError(f"The stored model needs {error.name}, which is not installed.") from None
    for part in _with_trees(estimator):
        part._Booster = _loaded_trees(part)
    return estimator


def _with_trees(estimator: Any) -> list[Any]:
    return list({id(part): part for part in parts_of(estimator) if vars(part).get("_Booster") is not None}.values())


def _saved_trees(part: Any) -> str | bytearray:
    """The formats that the two libraries promise to go on reading, which their pickled state is not."""
    trees: str | bytearray = (
        part._Booster.model_to_string() if library_of(part) == "lightgbm" else part._Booster.save_raw("ubj")
    )
    return trees


def _loaded_trees(part: Any) -> Any:
    if library_of(part) == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_str=part._Booster)
    import xgboost

    return xgboost.Booster(model_file=bytearray(part._Booster))


def _repeatable(stored: bytes) -> bytes:
    """skops names an archive's parts by memory address, and dates them. Numbered, they give a stable digest."""
    numbers: dict[int, int] = {}
    files: dict[str, str] = {}

    def renumber(node: Any) -> None:
        if isinstance(node, dict) and "__loader__" in node:
            if (address := node.pop("__id__", None)) is not None and not node.get("is_json"):
                node["__id__"] = numbers.setdefault(address, len(numbers) + 1)
            if "file" in node:
                node["file"] = files.setdefault(node["file"], f"{len(files)}.{node['file'].rpartition('.')[2]}")
        for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            renumber(inner)

    with zipfile.ZipFile(io.BytesIO(stored)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        renumber(schema := orjson.loads(source.read(_SCHEMA)))
        members = {_SCHEMA: orjson.dumps(schema)} | {new: source.read(old) for old, new in files.items()}
        for name, content in members.items():
            target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return result.getvalue()


def _trusted_types(stored: bytes, subject: str) -> list[str]:
    """A model may be made of known classes and of arrays, and of nothing else: loading must run no code."""
    import skops.io

    asked: list[str] = skops.io.get_untrusted_types(data=stored)
    if refused := [name for name in asked if not _is_trusted(name)]:
        raise InputError(
            f"{subject} needs {listing(refused)}, which is not a class of scikit-learn, LightGBM or XGBoost."
        )
    return asked


def _is_trusted(name: str) -> bool:
    is_class = name.rpartition(".")[2].lstrip("_")[:1].isupper()
    is_sklearn = is_class and name.startswith("sklearn.") and ".externals." not in name
    return is_sklearn or name in _OTHER_CLASSES or bool(_PLAIN_DATA.fullmatch(name))
