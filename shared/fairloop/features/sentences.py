"""Sentence encoders: an ONNX model and its tokenizer, from the Hugging Face hub or a folder, run without PyTorch."""

import hashlib
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from threading import Condition, Lock
from typing import Any

import msgspec
import numpy as np
import orjson
import pyarrow as pa
from cachetools import LRUCache, cached

from fairloop.arrays import Array
from fairloop.errors import InputError, needs_extra

# In order of preference. 8-bit weights are about twice as fast.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING, _LENGTH = "tokenizer.json", "1_Pooling/config.json", "sentence_bert_config.json"
_MAX_TOKENS = 256  # unless the model states its own
_REMEMBERED_TEXTS = 2**16
_MAX_TOKEN_LENGTH = 32  # characters; the tokenizer is spared what truncation would drop


class SentenceModel(msgspec.Struct, frozen=True):
    """Which encoder a model was trained with. Files with another digest are refused."""

    source: str  # a name on the hub, or a folder
    revision: str | None  # the hub's commit
    weights: str
    digest: str  # of the weights and the tokenizer
    max_tokens: int
    pools_first_token: bool

    @classmethod
    def find(cls, source: str) -> "SentenceModel":
        """Fetch the encoder if need be, and pin it as it is now."""
        is_folder = Path(source).expanduser().is_dir()
        source = str(Path(source).expanduser().resolve()) if is_folder else source
        for weights in _WEIGHTS:
            folder = _folder(source, None, [weights, _TOKENIZER, _POOLING, _LENGTH])
            if (folder / weights).is_file() and (folder / _TOKENIZER).is_file():
                break
        else:
            raise InputError(
                f"The `text_model` {source!r} needs the files onnx/model.onnx and {_TOKENIZER}. Name one that is "
                "published for ONNX, such as 'Xenova/all-MiniLM-L6-v2'."
            )
        return cls(
            source,
            None if is_folder else folder.name,
            weights,
            _digest(folder / weights, folder / _TOKENIZER),
            _stated(folder / _LENGTH, "max_seq_length") or _MAX_TOKENS,
            bool(_stated(folder / _POOLING, "pooling_mode_cls_token")),
        )

    def embed(self, texts: Sequence[str]) -> Array:
        """A vector of length 1 for each text. It depends on that text alone."""
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            return np.stack(list(threads.map(self._vector, texts)))

    # Copies of a text, and a simulation's runs, are embedded once. The key is a hash, so that no text is kept.
    @cached(
        LRUCache(_REMEMBERED_TEXTS),
        key=lambda model, text: (model.digest, hashlib.blake2b(text.encode(), digest_size=16).digest()),
        lock=Lock(),
    )
    def _vector(self, text: str) -> Array:
        return _loaded(self).embed(text)


class _Loaded:
    """Texts run one at a time. That needs no padding, and in a batch 8-bit models round each by its neighbours."""

    def __init__(self, model: SentenceModel) -> None:
        folder = _folder(model.source, model.revision, [model.weights, _TOKENIZER])
        weights, tokenizer = folder / model.weights, folder / _TOKENIZER
        if not (weights.is_file() and tokenizer.is_file() and _digest(weights, tokenizer) == model.digest):
            raise InputError(
                f"The files of the `text_model` {model.source!r} are missing, or differ from those that the model was "
                f"trained with. Put back that version's {model.weights} and {_TOKENIZER}."
            )
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            truncation = {"max_length": model.max_tokens, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
            stated = orjson.loads(tokenizer.read_bytes()) | {"padding": None, "truncation": truncation}
            loaded: Any = Tokenizer.from_str(orjson.dumps(stated).decode())
            # Version 1 of `tokenizers` needs this step. The `transformers` library still asks for an earlier one.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._model, self._inputs = model, [each.name for each in self._session.get_inputs()]
            outputs = [each.name for each in self._session.get_outputs()]
            self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
            self.embed("")
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"The `text_model` {model.source!r} is not a sentence encoder: {error}") from None

    def embed(self, text: str) -> Array:
        ids = np.array([self._tokenizer.encode(text[: _MAX_TOKEN_LENGTH * self._model.max_tokens]).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run([self._output], {name: inputs[name] for name in self._inputs})[0][0]
        if vector.ndim == 2:  # one for each token
            vector = vector[0] if self._model.pools_first_token else vector.mean(axis=0)
        return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


@cached(LRUCache(2), condition=Condition())
def _loaded(model: SentenceModel) -> _Loaded:
    return _Loaded(model)


def _folder(source: str, revision: str | None, names: list[str]) -> Path:
    """A folder with those of the named files that the encoder has. The hub's client keeps what it has fetched."""
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise InputError(needs_extra("A `text_model`", "text"))
    if Path(source).is_absolute():
        return Path(source)
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        if revision:  # a commit's files are taken from the cache without asking the hub
            return Path([hf_hub_download(source, name, revision=revision) for name in names][-1]).parent
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():  # a service's log is JSON
            return Path(snapshot_download(source, allow_patterns=names))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The `text_model` {source!r} is not a folder, and was not fetched from the Hugging Face hub: {cause}"
        ) from None


def _stated(path: Path, name: str) -> int:
    """A number or a flag from one of sentence-transformers' files; 0 if it is not there."""
    return int(orjson.loads(path.read_bytes()).get(name) or 0) if path.is_file() else 0


def _digest(*paths: Path) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(digests)).hexdigest()
