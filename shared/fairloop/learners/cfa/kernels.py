"""Quicker products for a network's wide linear layers, while its weights stand still."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fairloop.pytorch import Tensor, nn, torch

_MIN_WEIGHTS = 32_768  # under this, converting the rows costs what the product saves


class _OneDnnLinear(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and not kwargs and _suits(*args):
            rows, *weights = args
            return func(rows.to_mkldnn(), *(each.detach() for each in weights if each is not None)).to_dense()
        return func(*args, **kwargs or {})


def _suits(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
    weights = [weight] if bias is None else [weight, bias]
    return (
        weight.numel() >= _MIN_WEIGHTS
        and rows.dim() == weight.dim() == 2
        and (bias is None or bias.shape == weight.shape[:1])
        and all(type(each) is nn.Parameter for each in weights)  # a computed weight may depend on the inputs
        and all(
            (each.dtype, each.layout, each.is_cpu) == (torch.float32, torch.strided, True) for each in (rows, *weights)
        )
        and not torch.is_autocast_enabled("cpu")
    )


def quick_products(network: nn.Module) -> AbstractContextManager[Any]:
    """Inside, no gradient reaches a wide layer's weights.

    On AMD processors with AVX-512, PyTorch's default products take twice as long as oneDNN's, which it ships too.
    """
    wide = any(
        weight.is_cpu and weight.dim() == 2 and weight.numel() >= _MIN_WEIGHTS for weight in network.parameters()
    )
    shipped = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call, unused-ignore]
    able = shipped and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _OneDnnLinear() if wide and able else nullcontext()
