"""Tensors to and from PyTorch. Each exchange is a copy, and no gradient passes through it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from brazier._backends.registry import DeviceLike, resolve
from brazier._core import dtypes
from brazier._core.errors import DTypeError
from brazier._core.extras import from_extra
from brazier._ops.signature import spec_of
from brazier._tensor.base import require_tensor, value_of, wrap
from brazier._tensor.complex import view_as_complex, view_as_real
from brazier._tensor.exchange import from_dlpack

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _refuse_gradient(op: str, tensor: Any) -> None:
    if tensor.requires_grad:
        raise RuntimeError(f"{op}: this tensor requires grad, which cannot pass to another library. `detach()` it.")


def from_torch(tensor: Any, *, device: DeviceLike = None) -> Tensor:
    """A tensor with the present values of one of PyTorch's.

    It is on the `torch` device of the same place, such as "torch:cuda:0", unless `device` names another.
    """
    torch = from_extra("torch", "torch")
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"from_torch: expected a tensor of PyTorch, not {type(tensor).__name__}. Use `brazier.tensor`.")
    _refuse_gradient("from_torch", tensor)
    if tensor.layout is not torch.strided:
        raise TypeError(f"from_torch: takes dense tensors, not {tensor.layout}. Convert with `.to_dense()`.")
    dtype = dtypes.BY_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None:
        raise DTypeError(f"from_torch: Brazier has no {tensor.dtype}. Convert the tensor to another dtype first.")
    if dtype.is_complex:
        return view_as_complex(from_torch(torch.view_as_real(tensor.resolve_conj()), device=device))
    target = resolve(device or f"torch:{tensor.device}")
    if target.type == "torch":
        return wrap(target._backend.copy_in(tensor, spec_of(tuple(tensor.shape), dtype, target)))
    stays_on_gpu = target.type == "cuda" and tensor.is_cuda
    return from_dlpack((tensor if stays_on_gpu else tensor.cpu()).resolve_neg(), device=target)


def to_torch(input: Tensor) -> Any:
    """A tensor of PyTorch with the present values: in the same place from `torch` and `cuda`, else on the CPU."""
    torch = from_extra("torch", "torch")
    require_tensor("to_torch", input)
    _refuse_gradient("to_torch", input)
    if input.dtype.is_complex:
        return torch.complex(*to_torch(view_as_real(input)).unbind(-1))
    if input.device.type == "torch":
        return input.device._backend.copy_out(value_of(input))
    return torch.from_dlpack(input)
