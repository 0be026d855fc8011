"""Quicker products for a network's wide linear layers, while its weights stand still."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fairloop.methods.pytorch import Tensor, nn, torch

_LEAST_WEIGHTS = 32_768  # under this, converting the rows costs what the product saves


class _OneDnnLinear(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and not kwargs and _suits(*args[:2]):
            rows, weight, *rest = args
            product = func(rows.to_mkldnn(), weight.detach()).to_dense()
            return product + rest[0] if rest and rest[0] is not None else product
        return func(*args, **kwargs or {})


def _suits(rows: Tensor, weight: Tensor) -> bool:
    return (
        weight.numel() >= _LEAST_WEIGHTS
        and all(
            type(each) in (Tensor, nn.Parameter)
            and (each.dim(), each.dtype, each.layout, each.is_cpu) == (2, torch.float32, torch.strided, True)
            for each in (rows, weight)
        )
        and not (weight.grad_fn or torch.is_autocast_enabled("cpu"))  # such a weight may depend on the inputs
    )


def quick_products(network: nn.Module) -> AbstractContextManager[Any]:
    """Inside, no gradient reaches a wide layer's weights.

    PyTorch's own products use half of AVX-512's width on AMD processors. oneDNN's, which it ships too, use all of it.
    """
    wide = any(
        weight.is_cpu and weight.dim() == 2 and weight.numel() >= _LEAST_WEIGHTS for weight in network.parameters()
    )
    shipped = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call, unused-ignore]
    able = shipped and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _OneDnnLinear() if wide and able else nullcontext()
