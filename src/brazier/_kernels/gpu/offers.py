"""Recognises the products that a vendor's library can take: plain ones, and those with a bias."""

from __future__ import annotations

import math
from typing import Any

from brazier._core.dtypes import DType, bfloat16, float16, float32
from brazier._core.shapes import dense_strides
from brazier._kernels.launch import Launch, Offer
from brazier._kernels.program import Product, Program, Step
from brazier._ops.arithmetic import add
from brazier._ops.elementwise import CAST
from brazier._runtime.driver.vendors import Convolution, Gemm, Matrices

#: A library takes microseconds to call, so smaller products are not offered.
_LEAST_WORK = 1 << 28
_ELEMENTS = (float16, bfloat16, float32)


def with_offer(own: Launch, product: Product, epilogue: Program) -> Launch:
    (a, b), store = (product.a, product.b), epilogue.stores[0]
    is_fixed = all(type(n) is int and n > 0 for n in (*epilogue.outer, *product.inner, *a.strides, *b.strides))
    if not (is_fixed and a.offset == b.offset == 0 and product.work() >= _LEAST_WORK and _fills_a_buffer(epilogue)):
        return own
    element, result, bias = a.buffer.dtype, store.buffer.dtype, _bias(epilogue)
    if bias is None or element not in _ELEMENTS or b.buffer.dtype is not element or result not in (element, float32):
        return own
    problem = _gemm(product, result, bool(bias)) or (_convolution(product) if result is element and not bias else None)
    operands = tuple(map(own.parameters.index, (a.buffer, b.buffer, store.buffer, *bias)))
    return own if problem is None else own._replace(offer=Offer(problem, operands))


def _fills_a_buffer(epilogue: Program) -> bool:
    """Whether all that it stores is one whole buffer, row-major."""
    (store, *others), shape = epilogue.stores, epilogue.outer
    strides = tuple(epilogue.stride(store.index_step, axis) for axis in range(len(shape)))
    is_whole = store.buffer.nbytes == math.prod(shape) * store.buffer.dtype.itemsize
    return is_whole and not others and strides == dense_strides(shape)


def _bias(epilogue: Program) -> list[Any] | None:
    """The buffer that is added to each row of the product, if any. None if the epilogue does anything else."""
    (store,), steps = epilogue.stores, epilogue.steps

    def uncast(position: int) -> Step:
        step = steps[position]
        is_cast = step.kind == "apply" and step.attr[0] is CAST and step.dtype in (float32, store.buffer.dtype)
        return uncast(step.args[0]) if is_cast else step

    value = uncast(store.value)
    if value.kind == "product":
        return []
    terms = {step.kind: step for step in map(uncast, value.args)}
    if value.kind != "apply" or value.attr[0] is not add or terms.keys() != {"product", "load"}:
        return None
    (index, *mask), (buffer, offset) = terms["load"].args, terms["load"].attr
    parts = [steps[part] for part in steps[index].args]
    is_column = parts == [Step("axis", None, attr=len(epilogue.outer) - 1)] and steps[index].attr == (0, (1,))
    return [buffer] if is_column and not mask and offset == 0 and buffer.dtype is store.buffer.dtype else None


def _gemm(product: Product, dtype: DType, has_bias: bool) -> Gemm | None:
    if len(product.batch) > 1 or len(product.rows) != 1 or len(product.inner) != 1:
        return None
    (count,), (rows,), (inner,), columns = product.batch or (1,), product.rows, product.inner, product.columns
    a, b = ((0, *x.strides)[-3:] for x in (product.a, product.b))
    element = product.a.buffer.dtype
    problem = Gemm(
        Matrices(element, (count, rows, inner), a),
        Matrices(element, (count, inner, columns), (b[0], b[2], b[1])),
        Matrices(dtype, (count, rows, columns), (rows * columns, columns, 1)),
        has_bias,
    )
    return problem if all(x.is_row_major or x.is_column_major for x in (problem.a, problem.b)) else None


def _convolution(product: Product) -> Convolution | None:
    """In channels-last images, the pixels of a window's row are adjacent, and so they come as one inner axis."""
    if product.batch or len(product.rows) != 3 or len(product.inner) != 2:
        return None
    (count, height, width), (tall, run), filters = product.rows, product.inner, product.columns
    (image, down, across, line, adjacent), (each_filter, filter_line, each) = product.a.strides, product.b.strides
    channels = math.gcd(across, run, line)
    wide, steps = run // channels, (down // line, across // channels)
    if adjacent != 1 or image % line or down % line:
        return None
    images = (count, channels, image // line, line // channels)
    if ((images[2] - tall) // steps[0] + 1, (images[3] - wide) // steps[1] + 1) != (height, width):
        return None
    sizes = (images, (filters, channels, tall, wide), (count, filters, height, width))
    return Convolution(product.a.buffer.dtype, *sizes, (each_filter, each, filter_line, each * channels), steps)
