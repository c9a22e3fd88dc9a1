"""Copies between Brazier's GPU memory and another library's, whose work is on streams of its own."""

from __future__ import annotations

from cuda.bindings import driver

from brazier._runtime.cuda.calls import checked
from brazier._runtime.cuda.context import CudaContext
from brazier._runtime.cuda.events import Event
from brazier._runtime.driver.context import Handle
from brazier._runtime.pool import Block


def _copy(context: CudaContext, target: int, source: int, nbytes: int) -> None:
    if nbytes:
        checked(driver.cuMemcpyDtoDAsync(target, source, nbytes, context.stream))


def copy_out(context: CudaContext, target: Block, source: int, nbytes: int, stream: int | None) -> Handle:
    """Fills a block before `stream` does its next work or, without a stream, before returning. Returns its keeper.

    The other library may drop the keeper while its kernels still use the block, so the whole GPU is waited for
    before the block goes back to the pool.
    """
    context.enter()
    _copy(context, target.address, source, nbytes)
    if stream is None:
        context.wait()
    else:
        Event(context.stream).hold_up(stream)
    return Handle(context, target, lambda _: driver.cuCtxSynchronize())


def copy_in(context: CudaContext, target: Block, source: int, nbytes: int, *, is_ordered: bool) -> None:
    """Fills a block and waits, as the source may change afterwards. Unless `is_ordered`, all streams finish first."""
    context.enter()
    if not is_ordered:
        checked(driver.cuCtxSynchronize())
    _copy(context, target.address, source, nbytes)
    context.wait()
