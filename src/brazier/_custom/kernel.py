"""`@brazier.kernel`, and the way from `my_kernel[blocks, threads](...)` to a recorded op."""

from __future__ import annotations

import functools
import inspect
import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from brazier import _lang as lang
from brazier._core.device import Device
from brazier._core.errors import DeviceError, KernelError
from brazier._core.memo import Memo
from brazier._core.shapes import Size
from brazier._custom.launching import MAX_BLOCKS, check_writable, common_device, grid_sizes
from brazier._custom.parameters import Parameter, parameters_of
from brazier._custom.specialisation import Specialisation
from brazier._custom.tuning import Config, described, fastest
from brazier._lang import syntax
from brazier._tensor.base import apply

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor

_MAX_THREADS = 1024
_Arguments = list[tuple[Parameter, Any]]


class Kernel:
    """A function in the kernel language. `kernel[blocks, threads](*arguments)` launches it."""

    def __init__(self, function: Callable[..., None], configs: Sequence[Config], *, checked: bool) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"kernel: expected a function, not {type(function).__name__}.")
        functools.update_wrapper(self, function)
        syntax.parse(function)  # Refuses what the language lacks now, not at the first launch.
        self._function = function
        self._name = function.__name__
        self._signature = inspect.signature(function)
        self._parameters = parameters_of(function)
        self._interpreted = lang.kernel(function)
        self._checked = checked
        self._configs = list(configs)
        self._specialisations: Memo[tuple[Any, ...], Specialisation] = Memo(256)
        self._choices: Memo[tuple[Any, ...], Config] = Memo(1024)
        constants = {parameter.name for parameter in self._parameters if parameter.kind == "constant"}
        for config in self._configs:
            if not isinstance(config, Config):
                raise TypeError(f"{self._name}: `configs` holds `lang.Config`s, not {type(config).__name__}.")
            if unknown := sorted(config.constants.keys() - constants):
                raise KernelError(f"{self._name}: {config} sets `{unknown[0]}`, which is no `lang.Constant` parameter.")

    def __repr__(self) -> str:
        return f"<kernel {self._name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise self._usage()

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        if self._configs:
            return functools.partial(self._launch_tuned, shape)
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise self._usage()
        return functools.partial(self._launch, *shape)

    def _usage(self) -> TypeError:
        shape = "blocks" if self._configs else "blocks, threads"
        return TypeError(f"{self._name}: launch the kernel as `{self._name}[{shape}](...)`.")

    # Arguments

    def _bound(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Arguments:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}.") from None
        bound.apply_defaults()
        return [(each, each.accept(self._name, bound.arguments[each.name])) for each in self._parameters]

    def _device(self, arguments: _Arguments) -> Device:
        from brazier._backends.stream import StreamBackend  # With the planner, it is slow to import.

        device = common_device(self._name, [x for parameter, x in arguments if parameter.kind == "array"])
        if not isinstance(device._backend, StreamBackend):
            raise DeviceError(
                f'{self._name}: the {device} device has no compiler. Move the tensors to "cpu" or a GPU to run a '
                "custom kernel."
            )
        return device

    # Launching

    def _specialised(self, arguments: _Arguments, axes: int, threads: tuple[int, ...]) -> Specialisation:
        key = (axes, threads, *_variant(arguments, len))
        if key in self._specialisations:
            return self._specialisations[key]

        def source(values: list[Any]) -> None:
            named = dict(zip(self._signature.parameters, values, strict=True))
            bound = inspect.BoundArguments(self._signature, named)
            if self._interpreted(*bound.args, **bound.kwargs) is not None:
                raise KernelError(f"{self._name}: a kernel returns nothing. Write the result to an array.")

        source.__name__ = self._name
        return self._specialisations.keep(key, Specialisation(source, arguments, axes, threads, checked=self._checked))

    def _record(self, blocks: Any, threads: Any, arguments: _Arguments) -> list[tuple[Tensor, Tensor]]:
        """Each tensor that the kernel writes to, with its new value. The tensors are not changed."""
        from brazier._custom.op import LAUNCH  # With the built-in kernels, it is slow to import.

        self._device(arguments)
        grid = grid_sizes(self._name, "the blocks", blocks, 0, MAX_BLOCKS)
        kernel = self._specialised(
            arguments, len(grid), grid_sizes(self._name, "the threads", threads, 1, _MAX_THREADS)
        )
        operands = [(parameter, x) for parameter, x in arguments if parameter.kind != "constant"]
        targets = [operands[position] for position in kernel.written]
        check_writable(self._name, [(parameter.name, x) for parameter, x in targets])
        if not targets or 0 in grid:
            return []
        results = apply(LAUNCH, (kernel, Size(grid)), *[x for _, x in operands])
        return [(x, result) for (_, x), result in zip(targets, results, strict=True)]

    def _launch(self, blocks: Any, threads: Any, /, *args: Any, **kwargs: Any) -> None:
        for target, result in self._record(blocks, threads, self._bound(args, kwargs)):
            target.copy_(result)

    def _launch_tuned(self, blocks: Any, /, *args: Any, **kwargs: Any) -> None:
        from brazier._runtime.autotune import bucket

        def bound(config: Config) -> _Arguments:
            if twice := sorted(config.constants.keys() & kwargs.keys()):
                raise TypeError(f"{self._name}: the configurations set `{twice[0]}`. Leave it out of the launch.")
            return self._bound(args, {**kwargs, **config.constants})

        def record(config: Config) -> list[tuple[Tensor, Tensor]]:
            return self._record(blocks(config) if callable(blocks) else blocks, config.threads, bound(config))

        arguments = bound(self._configs[0])
        device = self._device(arguments)
        variant = _variant(arguments, lambda shape: tuple(map(bucket, shape)))
        key = (device, *variant)
        if key not in self._choices:
            source = zlib.crc32(inspect.getsource(self._function).encode())
            problem = f"{self._name} {source:08x}" + "".join(f" {described(x)} {rest}" for x, rest, *_ in variant)
            best = fastest(problem, device, self._configs, lambda config: [new for _, new in record(config)])
            self._choices.keep(key, best)
        for target, result in record(self._choices[key]):
            target.copy_(result)


def _variant(arguments: _Arguments, outline: Callable[[Size], Any]) -> list[tuple[Any, ...]]:
    """The arrays' dtypes and outlined shapes, and the constants. `repr` tells apart 1, 1.0 and True, also in tuples."""
    return [
        (x.dtype, outline(x.shape)) if parameter.kind == "array" else (x, parameter.name, repr(x))
        for parameter, x in arguments
        if parameter.kind != "number"
    ]


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...


@overload
def kernel(*, checked: bool = True, configs: Sequence[Config] = ()) -> Callable[[Callable[..., None]], Kernel]: ...


def kernel(function: Any = None, /, *, checked: bool = True, configs: Sequence[Config] = ()) -> Any:
    """Makes a function a kernel that runs on every device with a compiler, once for each thread of a grid of blocks.

        @brazier.kernel
        def scale(x: lang.Array[1], factor: float):
            i = lang.global_index()
            if i < x.shape[0]:
                x[i] *= factor

        scale[lang.ceil_div(len(x), 256), 256](x, 2.0)

    With `checked`, an index out of bounds touches no memory, and reading a result raises IndexError. With `configs`,
    the launch is `scale[blocks](...)`, where `blocks` may be a function of the `lang.Config`, and the fastest
    configuration is chosen once for each device and bucket of shapes.
    """
    if function is None:
        return lambda function: Kernel(function, configs, checked=checked)
    return Kernel(function, configs, checked=checked)
