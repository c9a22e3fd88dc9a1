"""Kernels that between them use all of the language. They are run on each device, and compiled for GPUs."""

import brazier as bz
from brazier import lang
from brazier.lang import Array, Constant


@bz.kernel
def axpy(y: Array[1], x: Array[1], alpha: float):
    i = lang.global_index()
    if i >= y.shape[0]:
        return
    y[i] += alpha * x[i]


@bz.kernel
def apply(out: Array[1], x: Array[1], function: Constant):
    for i in range(lang.global_index(), x.shape[0], lang.grid_size() * lang.block_size()):
        out[i] = function(x[i])


@bz.kernel
def coordinates(out: Array[bz.int64, 4]):
    x, y, z = [lang.global_index(axis) for axis in lang.unroll(3)]
    found = [x, y, z, lang.lane_index(), lang.grid_size(1) * 100 + lang.block_size(2)]
    for position, value in enumerate(found):
        out[z, y, x, position] = value


@bz.kernel
def tree_sum(out: Array[1], x: Array[2]):
    row, thread = lang.block_index(), lang.thread_index()
    partial = lang.shared(lang.block_size(), x.dtype)
    total = lang.cast(0, x.dtype)
    for column in range(thread, x.shape[1], lang.block_size()):
        total += x[row, column]
    partial[thread] = total
    half = lang.block_size() // 2
    while half > 0:
        lang.barrier()
        if thread < half:
            partial[thread] += partial[thread + half]
        half //= 2
    if thread == 0:
        out[row] = partial[0]


@bz.kernel
def warp_total(total: Array[0], x: Array[1]):
    i = lang.global_index()
    own = lang.warp_sum(x[i] if i < x.shape[0] else 0)
    if lang.lane_index() == 0:
        lang.atomic_add(total, (), own)


@bz.kernel
def histogram(counts: Array[1], x: Array[1], bins: Constant):
    thread, local = lang.thread_index(), lang.shared(bins, counts.dtype)
    if thread < bins:
        local[thread] = 0
    lang.barrier()
    if lang.global_index() < x.shape[0]:
        lang.atomic_add(local, x[lang.global_index()], 1)
    lang.barrier()
    if thread < bins:
        lang.atomic_add(counts, thread, local[thread])


@bz.kernel
def warps_apart(out: Array[bz.int64, 1], rounds: Array[bz.int64, 1]):
    """Each warp takes its own way through branches and loops that hold exchanges."""
    i = lang.global_index()
    warp, value = i // lang.WARP_SIZE, i
    if rounds[warp] < 0:
        return
    for step in range(100):
        if step == rounds[warp]:
            break
        if (warp + step) % 2 == 0:
            value = 2 * value + lang.warp_exchange(value, 1)
            if step == 4:
                break
        else:
            for inner in range(warp):
                value += lang.warp_exchange(value, 4) + inner
        for inner in range(step):
            if inner == 2 and warp == 3:
                out[i] = -value
                return
    out[i] = value


@bz.kernel
def reverse_blocks(x: Array[1], count: int):
    """Reverses the first `count` elements of each block's part. The other threads leave before the barrier."""
    thread, staged = lang.thread_index(), lang.shared(lang.block_size(), x.dtype)
    if thread >= count:
        return
    staged[thread] = x[lang.global_index()]
    lang.barrier()
    x[lang.global_index()] = staged[count - 1 - thread]


@bz.kernel
def numbers(out: Array[bz.float64, 1], a: int, b: float, c: bool, d: bz.float64, e: bz.uint8, f: bz.bfloat16 = 0.1):
    for position, value in enumerate([a, b, c, d, e, f]):
        out[position] = value


@bz.kernel
def move(out: Array[2], x: Array[2], source: int, target: int):
    out[0, target] = x[source, 0]


@bz.kernel(checked=False)
def transpose(out: Array[2], x: Array[2]):
    row, column = lang.global_index(1), lang.global_index(0)
    if row < x.shape[0] and column < x.shape[1]:
        out[column, row] = x[row, column]
