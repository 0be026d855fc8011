"""PyTorch for the code that needs it: the import, the device, and tensors stored without pickle."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import orjson

from fairloop.arrays import Json, pack, unpack
from fairloop.errors import FairloopError, InputError
from fairloop.files import write_private

try:
    import safetensors.torch
    import torch as torch
    from torch import Tensor as Tensor
    from torch import nn as nn
except ModuleNotFoundError as error:
    raise FairloopError(
        f'This needs PyTorch, and {error.name} is not installed. In a clone of Fairloop, run: pip install ".[torch]"'
    ) from None

FORMAT = 1
Weights = dict[str, Tensor]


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


def pack_weights(weights: Mapping[str, Tensor]) -> Json:
    return {name: pack(tensor.detach().cpu().numpy()) for name, tensor in weights.items()}


def unpack_weights(packed: Json) -> Weights:
    return {name: torch.tensor(unpack(array)) for name, array in packed.items()}


def save_weights(path: str | os.PathLike[str], kind: str, weights: Mapping[str, Tensor], about: Json) -> None:
    """Write a safetensors file, whole or not at all, with `about` in its header."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}  # may be tied
    header = orjson.dumps({"format": FORMAT, "kind": kind, "about": about}, option=orjson.OPT_SERIALIZE_NUMPY)
    write_private(Path(path), safetensors.torch.save(copies, {"fairloop": header.decode()}))


def load_weights(path: str | os.PathLike[str], kind: str) -> tuple[Weights, Json]:
    """The weights, on the CPU, and the `about` that `save_weights` wrote."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = orjson.loads(file.metadata()["fairloop"])
            found = header["kind"], header["format"]
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, orjson.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is not a {kind} model that Fairloop saved.") from None
    if found[0] != kind:
        raise InputError(f"{path} holds a {found[0]!r} model, not a {kind} one.")
    if found[1] != FORMAT:
        raise InputError(f"{path} was stored in format {found[1]!r}, not {FORMAT}. Upgrade Fairloop to open it.")
    return weights, header["about"]
