"""`brazier.WgslKernel`: a template of WGSL, launched on tensors."""

from __future__ import annotations

import functools
import math
import re
import string
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brazier._core import dtypes
from brazier._core.errors import DeviceError, DTypeError, KernelError
from brazier._custom.launching import MAX_BLOCKS, check_writable, common_device, grid_sizes
from brazier._tensor.base import TensorBase, as_number, value_of, wrap

_NAME = "WgslKernel"
_TYPES = {
    dtypes.float32: "f32",
    dtypes.int32: "i32",
    dtypes.uint32: "u32",
    dtypes.float16: "f16",
    dtypes.float64: "f64",
}
_DTYPES = {name: dtype for dtype, name in _TYPES.items()}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DECLARATION = re.compile(r"@binding\(\s*(\d+)\s*\)[^;]*?\bvar\s*<([^>]*)>\s*(\w+)\s*:([^;]*);")


class _Binding(NamedTuple):
    name: str
    kind: str
    #: Of its elements, unless it is a structure.
    dtype: dtypes.DType | None


@functools.lru_cache(256)
def _bindings(text: str) -> list[_Binding]:
    found = sorted(_DECLARATION.findall(_COMMENT.sub("", text)), key=lambda parts: int(parts[0]))
    if [int(number) for number, *_ in found] != list(range(len(found))):
        raise KernelError(f"{_NAME}: number the bindings 0, 1, 2, ..., as the arguments are.")
    return [
        _Binding(
            name,
            "uniform" if "uniform" in space else "storage" if "read_write" in space else "read-only-storage",
            next((_DTYPES[word] for word in re.findall(r"\w+", type) if word in _DTYPES), None),
        )
        for _, space, name, type in found
    ]


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, dtypes.DType):
        if value not in _TYPES:
            raise DTypeError(f"{_NAME}: `{name}` is {value}, but WGSL has only {', '.join(map(str, _TYPES))}.")
        return _TYPES[value]
    if isinstance(value, str) and value.isidentifier():
        return value
    if isinstance(value, int | float) and math.isfinite(value):
        return str(value).lower()
    raise TypeError(f"{_NAME}: `{name}` must be a finite number, a dtype or an identifier, not {value!r}.")


def _operand(binding: _Binding, x: Any) -> Any:
    what = f"{_NAME}: `{binding.name}`"
    if binding.kind == "uniform":
        if binding.dtype is None:
            raise KernelError(f"{what} is a uniform, so it must be a number or a vector of numbers.")
        numbers = [as_number(what, each) for each in (x if isinstance(x, tuple | list) else [x])]
        if binding.dtype.is_integer and any(isinstance(each, float) for each in numbers):
            raise TypeError(f"{what} takes integers, not {x!r}.")
        return np.array(numbers, binding.dtype.numpy)
    if not isinstance(x, TensorBase):
        raise TypeError(f"{what} must be a tensor, not {type(x).__name__}.")
    if binding.dtype not in (None, x.dtype):
        raise DTypeError(f"{what} must be {binding.dtype}, but is {x.dtype}. Convert it with `.to({binding.dtype})`.")
    return value_of(x)


class WgslKernel:
    """A compute shader whose entry point is `main`. `kernel[blocks](*arguments, **template)` launches it.

    Argument `n` is bound at `@group(0) @binding(n)`: a tensor as row-major storage, and a number or a tuple of numbers
    as a uniform. Tensors that are declared `read_write` are changed in place. Each keyword replaces `$name` in the
    source with a number, an identifier or a dtype's name in WGSL.
    """

    def __init__(self, source: str) -> None:
        self._template = string.Template(source)

    def __getitem__(self, blocks: Any) -> Callable[..., None]:
        return functools.partial(self._launch, grid_sizes(_NAME, "the blocks", blocks, 0, MAX_BLOCKS))

    def _launch(self, grid: tuple[int, ...], /, *arguments: Any, **template: Any) -> None:
        if set(names := self._template.get_identifiers()) != template.keys():
            raise TypeError(f"{_NAME}: the template takes {names}, but was given {list(template)}.")
        text = self._template.substitute({name: _spelled(name, value) for name, value in template.items()})
        bindings = _bindings(text)
        if len(arguments) != len(bindings):
            raise TypeError(f"{_NAME}: the shader takes {[b.name for b in bindings]}, but got {len(arguments)} values.")
        operands = list(map(_operand, bindings, arguments))
        targets = [(each.name, x) for each, x in zip(bindings, arguments, strict=True) if each.kind == "storage"]
        if not targets:
            raise KernelError(f"{_NAME}: the shader writes to nothing. Declare a `var<storage, read_write>`.")
        check_writable(_NAME, targets)
        device = common_device(_NAME, [x for x in arguments if isinstance(x, TensorBase)])
        if device.type not in ("wgpu", "vulkan", "metal"):
            raise DeviceError(f'{_NAME}: the {device} device does not run WGSL. Move the tensors to "wgpu".')
        results = device._backend.sources.launch(text, [each.kind for each in bindings], operands, grid)
        for (_, target), result in zip(targets, results, strict=True):
            target.copy_(wrap(result))
