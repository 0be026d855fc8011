"""PyTorch for the code that needs it: the import, the device, and tensors stored without pickle."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import orjson

from fairloop.errors import FairloopError, InputError, needs_extra
from fairloop.files import write_private
from fairloop.formats import FORMAT, json_bytes, migrated

try:
    import safetensors.torch
    import torch as torch
    from torch import Tensor as Tensor
    from torch import nn as nn
except ModuleNotFoundError as error:
    raise FairloopError(needs_extra(f"{error.name} is not installed. This", "torch")) from None

Weights = dict[str, Tensor]
About = TypeVar("About", bound=msgspec.Struct)


def choose_device(name: str | None = None) -> torch.device:
    """The named device; else a GPU when there is one, or the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (AssertionError, ImportError, RuntimeError):
        raise InputError(f"PyTorch cannot use the device {name!r} here. Give 'cpu', or leave it out.") from None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch's global generators, and give the caller's back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """PyTorch sums in another order on more threads, which could change a campaign's picks."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)


def save_weights(path: str | os.PathLike[str], kind: str, weights: Mapping[str, Tensor], about: msgspec.Struct) -> None:
    """Write a safetensors file, whole or not at all, with `about` in its header."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}  # may be tied
    header = json_bytes({"format": FORMAT, "kind": kind, "about": about})
    write_private(Path(path), safetensors.torch.save(copies, {"fairloop": header.decode()}))


def load_weights(path: str | os.PathLike[str], kind: str, about: type[About]) -> tuple[Weights, About]:
    """The weights, on the CPU, and the `about` that `save_weights` wrote."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = migrated(orjson.loads(file.metadata()["fairloop"]))
            if header["kind"] != kind:
                raise InputError(f"{path} holds a {header['kind']!r} model, not a {kind} one.")
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return weights, msgspec.convert(header["about"], about)
    except (safetensors.SafetensorError, orjson.JSONDecodeError, msgspec.ValidationError, KeyError, TypeError):
        raise InputError(f"{path} is not a {kind} model that Fairloop saved.") from None
