"""Runs WGSL that a user wrote. It is no part of a plan, as nothing is known of what it reads and writes where."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from brazier._core.counters import COUNTERS
from brazier._core.errors import KernelError
from brazier._core.memo import Memo
from brazier._core.sizes import round_up
from brazier._ops.elementwise import COPY
from brazier._ops.signature import signature_of
from brazier._ops.value import Value
from brazier._runtime.webgpu.context import Pipeline, Span

if TYPE_CHECKING:
    from brazier._backends.webgpu.backend import WebGpuBackend

ENTRY = "main"


class Sources:
    def __init__(self, backend: WebGpuBackend) -> None:
        self._backend, self._context = backend, backend.context
        self._pipelines: Memo[str, Pipeline] = Memo(256)

    def launch(self, text: str, kinds: Sequence[str], operands: Sequence[Any], grid: Sequence[int]) -> list[Value]:
        """Operands are values, or arrays for uniforms. Gives the new value of each one whose kind is "storage"."""
        backend, context = self._backend, self._context
        if max(grid) > backend.features.blocks_per_axis:
            raise KernelError(f"An axis of the grid has at most {backend.features.blocks_per_axis} blocks: {grid}.")
        with backend._lock:
            pipeline = self._pipelines.get(text) or self._pipelines.keep(text, context.compile(text, ENTRY, kinds))
            values = [self._row_major(x, is_written=kind == "storage") for x, kind in zip(operands, kinds, strict=True)]
            backend.flush()
            uniforms = [backend.pool.reserve(x.nbytes)[1] if type(x) is not Value else None for x in values]
            spans: list[Span] = []
            for x, uniform in zip(values, uniforms, strict=True):
                if uniform is None:
                    nbytes = x.spec.shape.numel() * x.spec.dtype.itemsize
                    spans.append((backend.verified(x).buffer.owner.raw, 0, max(4, round_up(nbytes, 4))))
                else:
                    context.write(uniform, x)
                    spans.append((uniform.raw, 0, uniform.raw.size))
            context.dispatch(pipeline, spans, grid)
            COUNTERS.launched += 1
            return [x for x, kind in zip(values, kinds, strict=True) if kind == "storage"]

    def _row_major(self, x: Any, *, is_written: bool) -> Any:
        """Values never change, so the shader writes to a copy."""
        if type(x) is not Value or (not is_written and self._backend.verified(x).buffer.order is None):
            return x
        return self._backend.run(signature_of(COPY, (tuple(range(len(x.spec.shape))),), x.spec), (x,))
