"""The cases of every op. Elementwise ops and reductions get theirs from their class; the rest are listed by name.

Each generator yields `(operands, attrs)`. Its first case is the one that runs in every dtype by default.
"""

import functools

import numpy as np

import brazier as bz
from brazier._core import dtypes
from brazier._core.shapes import Size
from brazier._ops import op as op_module
from brazier._ops import reductions
from brazier._ops.backward import Step
from brazier._ops.elementwise import Elementwise
from brazier._ops.indexing import Lookup, along
from brazier._ops.products import Roles
from brazier._ops.quantized import Packing, QuantValue
from brazier._ops.views import EXPAND, PERMUTE, RESHAPE, SLICE
from brazier._ops.windows import Window
from tests.conformance.operands import DEVICE, Case, Data, Maker, edge_values

#: Complex numbers end above the devices, and have tests of their own.
DTYPES = [dtype for dtype in dtypes.BY_NAME.values() if not dtype.is_complex]
OPS = {name: op for name, op in op_module.OPS.items() if op.is_holomorphic}
BY_NAME = {}
#: Ops that Brazier only ever applies to floats, so their shape rules need not refuse the rest.
_FLOATS_ONLY = {"contract", "conv_transpose", "conv_weight", "uniform", "normal", "backward"}
_FLOATS_ONLY |= {"running_statistics", "sgd_update", "adam_update", "unpack", "dequantize", "quantized_linear"}


def cases_of(*names):
    def register(generate):
        BY_NAME.update(dict.fromkeys(names, generate))
        return generate

    return register


def generator_for(op):
    if op.name in BY_NAME:
        return BY_NAME[op.name]
    by_class = {
        Elementwise: elementwise,
        reductions.Reduction | reductions.FloatReduction: reduction,
        reductions.ArgExtreme: position,
        reductions.Softmax: softmax,
    }
    return next((generate for kind, generate in by_class.items() if isinstance(op, kind)), None)


@functools.cache
def takes(op, dtype):
    if generator_for(op) is None or (op.name in _FLOATS_ONLY and not dtype.is_floating_point):
        return False
    if op.name == "random_bits":
        return dtype is bz.int64
    try:
        next(cases_for(op, dtype)).run("numpy")
    except Exception as error:  # Any other error is left for the op's own tests to report.
        return not isinstance(error, bz.DTypeError)
    return True


def cases_for(op, dtype):
    return (Case(op, operands, attrs) for operands, attrs in generator_for(op)(op, Maker(dtype)))


def main_dtype(op):
    """The dtype in which all of an op's cases run by default."""
    return bz.float32 if takes(op, bz.float32) else bz.int64


# Elementwise ops


def elementwise(op, make):
    edges = edge_values(make.dtype)
    grids = np.meshgrid(*[edges] * op.arity, indexing="ij")
    yield tuple(Data(grid.ravel(), special=True) for grid in grids), ()
    yield tuple(make(*shape, positive=True) for shape in [(3, 1, 19), (5, 1), ()][: op.arity]), ()
    yield tuple(make(5, 67, layout=layout) for layout in ["transposed", "strided", "dense"][: op.arity]), ()
    yield (make(0, 3),) * op.arity, ()
    yield tuple(make(positive=True) for _ in range(op.arity)), ()
    if op.arity == 2:
        number = True if make.dtype is bz.bool else 1.5 if make.dtype.is_floating_point else 3
        yield (make(17, positive=True), number), ()
        yield (number, make(17)), ()
        yield (Data(edges, special=True), type(number)(0)), ()


@cases_of("where")
def where(op, make):
    yield (make(67, dtype=bz.bool), make.edges(67), make.edges(67)), ()
    yield (make(5, 1, dtype=bz.bool), make(3, 1, 17), make(5, 17, layout="transposed")), ()
    yield (make(17, dtype=bz.bool), make(17), False), ()
    yield (make(dtype=bz.bool), True, make(1)), ()
    yield (make(0, dtype=bz.bool), make(3, 1), make()), ()


@cases_of("cast")
def cast(op, make):
    for target in sorted(DTYPES, key=lambda dtype: dtype is not bz.float32):
        values = edge_values(make.dtype)
        if make.dtype.is_floating_point and target.is_integer:  # A float outside the integer's range is undefined.
            wide = values.astype(np.float64)
            values = values[(wide > target.lowest - 1) & (wide < target.highest)]
        yield (Data(values, special=True),), (target,)
    yield (make(5, 17, layout="transposed"),), (bz.float64,)


@cases_of("bitcast")
def bitcast(op, make):
    for target in DTYPES:
        if target.bits == make.dtype.bits and target is not bz.bool:
            # Which NaN a half type holds is not kept while it is widened.
            data = make(5, 17, layout="transposed", positive=target.is_half)
            yield (data,), (make.dtype, target)


@cases_of("logaddexp", "logaddexp2", "lgamma", "digamma")
def crossing_zero(op, make):
    """Near a root, no relative tolerance holds. So the ordinary data lie beyond the last one."""
    edges = edge_values(make.dtype)
    near_roots = np.array([-1, -0.3][: op.arity]).astype(edges.dtype)  # 2**-0.3 + 2**-2.5 is nearly 1.
    grids = np.meshgrid(*[edges[~np.isin(edges, near_roots)]] * op.arity, indexing="ij")
    yield tuple(Data(grid.ravel(), special=True) for grid in grids), ()
    shifted = [make(*shape, positive=True).array + 2 for shape in [(3, 1, 19), (5, 1)][: op.arity]]
    yield tuple(Data(array.astype(make.dtype.numpy), "transposed") for array in shifted), ()


@cases_of("zeta")
def zeta(op, make):
    """The exponent has no gradient, so it is a number wherever the data are smooth."""
    yield (2, make(3, 19, positive=True)), ()
    yield (3.5, make(17, positive=True)), ()
    exponents, offsets = np.meshgrid([0, 1, 2, 2.5, 3, 20], [0, 0.3, 1, 88] + [-2.25, -1] * make.dtype.is_signed)
    yield tuple(Data(x.ravel().astype(make.dtype.numpy), special=True) for x in (exponents, offsets)), ()


# Sorting


@cases_of("argsort")
def argsort(op, make):
    yield (make.edges(3, 37),), (1, False)
    yield (make.edges(37, 3),), (0, True)
    yield (make(2, 1500, layout="transposed"),), (1, False)
    yield (make(3, 1),), (1, True)
    yield (make(0, 5),), (1, False)


@cases_of("searchsorted")
def searchsorted(op, make):
    for size, right in ((17, False), (16, True), (0, False)):
        ordered = make(3, size).array
        ordered = np.take_along_axis(ordered, np.argsort(ordered.astype(np.float64)), 1)
        yield (Data(ordered), Data(np.concatenate([ordered[:, ::-1], make(3, 9).array], 1))), (right,)


# Reductions and scans

_REDUCED = [
    ((5, 67), (1,)),
    ((67, 17), (0,)),
    ((3, 5, 17), (0, 2)),
    ((3, 130, 5), (1,)),
    ((5, 17), (0, 1)),
    ((1, 5), (0,)),
    ((0, 5), (1,)),
    ((), ()),
    ((70001,), (0,)),
]


def _reduced(op, make):
    yield make.edges(19, 5), (1,)
    for shape, dims in _REDUCED:
        x = make(*shape)
        if op.name == "prod" and make.dtype.is_floating_point:  # Near 1, so that no order of factors overflows.
            x = Data(np.asarray(np.exp(x.array.astype(np.float64) / 256)).astype(make.dtype.numpy))
        if op.name != "prod" or x.array.size < 1000:  # Each factor adds its rounding error to a product.
            yield x, dims
    yield make(17, 5, layout="transposed"), (1,)
    yield make.ties(5, 67), (1,)
    if not isinstance(op, reductions.Extreme | reductions.ArgExtreme):
        yield make(3, 0), (1,)


def reduction(op, make):
    for number, (x, dims) in enumerate(_reduced(op, make)):
        yield (x,), (dims, number % 2 == 1)


def position(op, make):
    for number, (x, dims) in enumerate(_reduced(op, make)):
        if len(dims) == 1:
            yield (x,), (*dims, number % 2 == 1)


def softmax(op, make):
    return (((x,), (dims,)) for x, dims in _reduced(op, make) if len(dims) == 1)


@cases_of("cumsum")
def cumsum(op, make):
    return (((x,), dims) for x, dims in _reduced(op, make) if len(dims) == 1)


# Creation


@cases_of("full")
def full(op, make):
    fills = [-0.0, float("nan"), 0.1] if make.dtype.is_floating_point else [True, 0, 7]
    for fill, shape in zip([3, *fills], [(5, 17), (), (1,), (0, 3)], strict=True):
        yield (fill,), (Size(shape), make.dtype, DEVICE)


@cases_of("iota")
def iota(op, make):
    for shape in [(2,)] if make.dtype is bz.bool else [(5, 17), (), (1,), (0, 3), (3, 1, 5)]:
        yield (), (Size(shape), make.dtype, DEVICE)


@cases_of("uniform", "normal")
def distribution(op, make):
    yield (make.indices(1 << 63, 130, low=-(1 << 63)),), (make.dtype,)
    yield (Data(edge_values(bz.int64)),), (make.dtype,)


# Views


def _span(dim, start, length, step=1):
    return dim, Size((start, length)), step


@cases_of("reshape")
def reshape(op, make):
    yield (make(6, 35, layout="transposed"),), (Size((5, 2, 21)),)
    for before, after in [((3, 4, 5), (12, 5)), ((1,), ()), ((), (1, 1)), ((0, 3), (3, 0, 2))]:
        yield (make(*before),), (Size(after),)
    yield (make(4, 17, layout="strided"),), (Size((68,)),)


@cases_of("permute")
def permute(op, make):
    for shape, order in [((17, 67), (1, 0)), ((3, 5, 1, 17), (3, 0, 2, 1)), ((0, 3), (1, 0)), ((130, 130), (1, 0))]:
        yield (make(*shape),), (order,)


@cases_of("expand")
def expand(op, make):
    for before, after in [((5, 1), (3, 5, 17)), ((), (67,)), ((1, 17), (5, 17)), ((1, 3), (0, 3))]:
        yield (make(*before),), (Size(after),)


@cases_of("slice")
def slices(op, make):
    for span in [(1, 3, 17, 2), (1, 66, 67, -1), (0, 4, 1), (0, 0, 0), (0, 4, 2, -3)]:
        yield (make(5, 67),), _span(*span)


@cases_of("pad")
def pad(op, make):
    yield (make(5, 17),), (Size((1, 0, 2, 3)), 1)
    yield (make(3, 5, 1, layout="transposed"),), (Size((0, 0, 0, 19, 1, 1)), 0)
    yield (make(0, 3),), (Size((2, 1, 0, 0)), 1)


@cases_of("paste")
def paste(op, make):
    yield (make(5, 67), make(2, 17), make(1, 67)), (((_span(0, 1, 2), _span(1, 3, 17, 2)), (_span(0, 4, 1),)),)
    yield (make(17, 5, layout="transposed"), make(17, 2, layout="strided")), (((_span(1, 0, 2, 3),),),)
    yield (make(6), make(3), make(3)), (((_span(0, 0, 3, 2),), (_span(0, 1, 3, 2),)),)
    yield (make(5), make(0)), (((_span(0, 0, 0),),),)


_CHAINS = [
    ((6, 35), ((PERMUTE, ((1, 0),)), (SLICE, _span(0, 1, 17, 2)), (SLICE, _span(1, 2, 3))), (17, 3)),
    ((6, 35), ((PERMUTE, ((1, 0),)), (RESHAPE, (Size((210,)),)), (SLICE, _span(0, 5, 67, 3))), (67,)),
    ((5, 17), ((SLICE, _span(0, 2, 1)), (RESHAPE, (Size((17,)),))), ()),
    ((5, 1), ((EXPAND, (Size((5, 3)),)), (SLICE, _span(1, 1, 1))), (5, 1)),
    ((5, 17), ((SLICE, _span(1, 0, 0)),), (1,)),
    ((5, 17), (), (17,)),
]


@cases_of("view")
def view(op, make):
    return (((make(*shape),), (chain,)) for shape, chain, _ in _CHAINS if chain)


@cases_of("write")
def write(op, make):
    return (((make(*shape), make(*source)), (chain,)) for shape, chain, source in _CHAINS)


@cases_of("cat")
def cat(op, make):
    yield (make(5, 17), make(5, 1), make(5, 0), make(5, 67, layout="transposed")), (1,)
    yield (make(1, 3, 5), make(17, 3, 5, layout="strided")), (0,)
    yield tuple(make(3) for _ in range(19)), (0,)
    yield (make(0, 2), make(0, 3)), (1,)


@cases_of("unfold")
def unfold(op, make):
    for dim, window in [(1, Window(3, 2)), (0, Window(2, 1, dilation=3)), (1, Window(17)), (1, Window(1, 5))]:
        yield (make(5, 17),), (dim, window, Size((window.count((5, 17)[dim]),)))


# Indexing


def _lookups(make, distinct=False):
    """The indexed shape, the index tensors and the lookup."""
    pick = make.distinct if distinct else make.indices
    yield (5, 67), [pick(67, 5, 17)], along((5, 17), 1, "gather")
    yield (19, 67), [Data(pick(19, 17).array[:, None].astype(np.int32))], along((17, 67), 0, "index_select")
    rows, columns = Data(pick(7, 5).array[:, None] - 7), make.indices(3, 5, 1, low=-3)
    yield (7, 17, 3), [rows, columns], Lookup(Size((5, 17)), (None, 1, None), "index", True)
    yield (130,), [pick(130, 1)], along((1,), 0, "gather")
    yield (5,), [pick(5, 0)], along((0,), 0, "gather")


@cases_of("take")
def take(op, make):
    for shape, indices, lookup in _lookups(make):
        yield (make(*shape), *indices), (lookup,)
    yield (make(5, 17, layout="transposed"), make.indices(5, 67, 3)), (along((67, 3), 0, "gather"),)


@cases_of("put")
def put(op, make):
    for accumulate in (True, False):  # Which of two values a repeated index keeps is undefined.
        for shape, indices, lookup in _lookups(make, distinct=not accumulate):
            yield (make(*shape), make(*lookup.shape), *indices), (lookup, accumulate)
    yield (make(5, 17), make(), make.distinct(17, 5, 3)), (along((5, 3), 1, "scatter"), False)
    yield (make(3), make(130), make.indices(3, 130)), (along((130,), 0, "scatter_add"), True)


@cases_of("embedding")
def embedding(op, make):
    yield (make(19, 67), make.indices(19, 3, 5)), (None,)
    yield (make(5, 1), make.indices(5, 17, dtype=np.int32)), (None,)
    yield (make(5, 17), make.indices(5)), (None,)
    yield (make(5, 17), make.indices(5, 0)), (None,)
    yield (make.ties(3, 17), make.indices(3, 19)), (1,)  # The padding row's gradient is zero by decree.


# Products


@cases_of("contract")
def contract(op, make):
    yield (make(17, 67), make(19, 67)), (Roles(0, 1, 1),)
    yield (make(3, 5, 17), make(3, 67, 17, layout="transposed")), (Roles(1, 1, 1),)
    yield (make(3, 5, 7, 17), make(2, 19, 7, 17)), (Roles(0, 2, 2),)
    yield (make(2, 5, 3, 7), make(2, 17, 7)), (Roles(1, 2, 1, (1, 2, 0, 3)),)
    yield (make(1, 130), make(67, 130)), (Roles(0, 1, 1),)


@cases_of("matmul")
def matmul(op, make):
    for rows, inner, columns in [(17, 5, 67), (130, 67, 17), (5, 530, 130), (1, 67, 130), (67, 130, 1), (5, 1, 17)]:
        yield (make(rows, inner), make(inner, columns)), ()
    for left, right in [("transposed", "dense"), ("dense", "transposed"), ("strided", "strided")]:
        yield (make(17, 67, layout=left), make(67, 35, layout=right)), ()
    yield (make.edges(17, 3), make.edges(3, 17)), ()
    for left, right in [
        ((67,), (67,)),
        ((17,), (3, 17, 5)),
        ((3, 5, 17), (17,)),
        ((3, 5, 17), (17, 19)),
        ((5, 17), (3, 17, 19)),
        ((2, 1, 5, 17), (3, 17, 19)),
        ((0, 5), (5, 3)),
        ((3, 0), (0, 5)),
    ]:
        yield (make(*left), make(*right)), ()


@cases_of("linear")
def linear(op, make):
    yield (make(3, 17, 67), make(19, 67), make(19)), ()
    yield (make(67), make(130, 67), make(130)), ()
    yield (make(130, 5, layout="transposed"), make(1, 5)), ()
    yield (make(0, 5), make(17, 5), make(17)), ()


def _words(make, *shape):
    return make.indices(1 << 31, *shape, low=-1 << 31, dtype=np.int32)


@cases_of("unpack")
def unpack(op, make):
    for value in (QuantValue.INT4, QuantValue.E4M3):
        yield (_words(make, 67, 1), make.indices(value.per_word, 5, dtype=np.int32)), (value,)


@cases_of("dequantize")
def dequantize(op, make):
    yield (_words(make, 5, 9), make(3, 5)), (Packing(QuantValue.INT4, (2, 16)), Size((67,)))


@cases_of("quantized_linear")
def quantized_linear(op, make):
    packing, scales = Packing(QuantValue.INT2, (1, 32)), make(19, 3, dtype=bz.int32)  # Scales get no gradient.
    yield (make(2, 67), _words(make, 19, 5), scales, make(19)), (packing,)
    yield (make(3, 7, 67), _words(make, 19, 5), scales), (packing,)


# Convolution and pooling

#: The input's shape, the output channels, the windows and the groups.
_CONVOLUTIONS = [
    ((2, 5, 9, 17), 19, (Window(3, 1, 1, 1), Window(3, 1, 1, 1)), 1),
    ((1, 3, 17, 19), 67, (Window(5, 2, 2, 2), Window(3, 3, 0, 0)), 1),
    ((2, 6, 11, 9), 4, (Window(3, 2, 1, 1, 2), Window(2, 1, 0, 1, 3)), 2),
    ((2, 17, 7, 5), 17, (Window(3, 2, 1, 1), Window(3, 1, 1, 1)), 17),
    ((1, 3, 9), 6, (Window(3),), 3),
    ((3, 67, 5, 5), 17, (Window(1, 2), Window(1)), 1),
    ((1, 1, 130), 1, (Window(5, 1, 4, 4),), 1),
    ((1, 2, 5, 4, 5), 5, (Window(2), Window(4), Window(3, 2, 1, 1)), 1),
    ((0, 3, 5), 2, (Window(3),), 1),
]


@cases_of("convolution", "conv_transpose", "conv_weight")
def convolution(op, make):
    for number, (shape, channels, windows, groups) in enumerate(_CONVOLUTIONS):
        x = make(*shape, layout="transposed" if number == 2 else "dense")
        weight = make(channels, shape[1] // groups, *[window.size for window in windows])
        grad = make(shape[0], channels, *[w.count(length) for w, length in zip(windows, shape[2:], strict=True)])
        yield {
            "convolution": ((x, weight, *[make(channels)] * (number % 2 == 0)), (windows, groups)),
            "conv_transpose": ((grad, weight), (windows, groups, Size(shape))),
            "conv_weight": ((grad, x), (windows, groups)),
        }[op.name]


_POOLS = [
    ((2, 5, 9, 17), (Window(3, 2, 1, 1), Window(3, 2, 1, 1)), False),
    ((1, 17, 6, 67), (Window(2, 2), Window(2, 2)), True),
    ((3, 7, 5), (Window(3, 1, 1, 1), Window(2, 3, 1, 1)), True),
    ((1, 1, 130), (Window(5, 3, 2, 2),), True),
    ((2, 3, 17, 17), (Window(17, 17), Window(17, 17)), False),
    ((0, 3, 5), (Window(2, 2),), False),
]


@cases_of("max_pool")
def max_pool(op, make):
    for shape, windows, ceil_mode in _POOLS:
        yield (make(*shape),), (windows, ceil_mode)
    yield (make(2, 3, 11, 9, layout="transposed"),), ((Window(3, 2, 1, 1, 2), Window(2, 1, 0, 0, 3)), False)
    yield (make.ties(2, 5, 9, 17),), _POOLS[0][1:]
    yield (make.edges(2, 5, 9, 17),), _POOLS[0][1:]


@cases_of("avg_pool")
def avg_pool(op, make):
    for number, (shape, windows, ceil_mode) in enumerate(_POOLS):
        yield (make(*shape),), (windows, ceil_mode, number % 2 == 1, None)
    yield (make(3, 7, 5, layout="transposed"),), (*_POOLS[2][1:], True, 5)


# Attention


def _attention(make):
    """Operands and the causal flag."""

    def operands(batch, queries, keys, width, value_width, layout="dense"):
        shapes = [(queries, width), (keys, width), (keys, value_width)]
        return (*[make(*batch, *shape, layout=layout) for shape in shapes], width**-0.5)

    yield operands((2, 3), 17, 17, 16, 16), True
    yield operands((1, 2), 130, 130, 64, 64), True
    yield operands((2,), 67, 130, 17, 5), False
    yield operands((2, 3), 1, 67, 32, 32), False
    yield operands((), 67, 5, 1, 17), True
    yield operands((2, 2), 5, 67, 8, 8, "transposed"), True
    yield operands((2,), 5, 1, 5, 5), False
    yield operands((2,), 0, 5, 8, 8), False
    yield operands((2,), 5, 0, 8, 8), False
    yield (*operands((2, 3), 17, 67, 16, 16), make(2, 1, 17, 67)), False
    mask = np.where(make.rng.random((17, 67)) < 0.5, 0, -np.inf)
    mask[3], mask[5, :64] = -np.inf, -np.inf  # One query sees no key, and another none in its first tile.
    yield (*operands((2, 3), 17, 67, 16, 16), Data(mask.astype(make.dtype.numpy))), False


@cases_of("attention")
def attention(op, make):
    return ((operands, (causal,)) for operands, causal in _attention(make))


@cases_of("attention_backward")
def attention_backward(op, make):
    for operands, causal in _attention(make):
        out, normalisers = (x.numpy() for x in Case(OPS["attention"], operands, (causal,)).run("numpy"))
        yield (make(*out.shape), Data(out), Data(normalisers), *operands), (causal,)


# Layers, losses and optimizers


@cases_of("gelu", "silu")
def activation(op, make):
    for attrs in [(False,), (True,)] if op.name == "gelu" else [()]:
        yield (make(5, 67, layout="transposed"),), attrs
        yield (make.edges(130),), attrs
    yield (make(0),), attrs


@cases_of("hardtanh")
def hardtanh(op, make):
    yield (make(5, 67, layout="transposed"), -0.3, 0.7), ()
    yield (make.edges(130), -1.5, 6.0), ()


@cases_of("normalize")
def normalize(op, make):
    yield (make(3, 5, 67), 1e-5, make(67), make(67)), ((2,), False)
    yield (make(3, 5, 17, layout="transposed"), 1e-3, make(5, 17), 0.0), ((1, 2), False)
    yield (make(130), 1e-5, 1.0, 0.0), ((0,), False)
    yield (make(3, 17, 5, 7), 1e-5, make(17), make(17)), ((0, 2, 3), True)
    yield (make(67, 5), 1e-5, make(5), make(5)), ((0,), True)
    yield (make(0, 5), 1e-5, make(5), make(5)), ((1,), False)


@cases_of("running_statistics")
def running_statistics(op, make):
    yield (0.1, make(3, 17, 5, 7), make(17), make(17, positive=True)), ((0, 2, 3),)
    yield (1.0, make(67, 1), make(1), make(1, positive=True)), ((0,),)


@cases_of("fixed_normalize")
def fixed_normalize(op, make):
    yield (make(3, 17, 5, 7), 1e-5, make(17), make(17), make(17), make(17, positive=True)), ()
    yield (make(67, 5, layout="transposed"), 1e-3, 1.0, 0.0, make(5), make(5, positive=True)), ()


@cases_of("cross_entropy")
def cross_entropy(op, make):
    yield (make(17, 67), make.indices(67, 17), -100), ("mean",)
    yield (make(3, 5, 17, layout="transposed"), make.indices(5, 3, 17), 2), ("none",)
    yield (make(130, 3), make.indices(3, 130, low=-1), -1), ("mean",)
    yield (make(1, 1), make.indices(1, 1), -100), ("sum",)
    yield (make(0, 5), make.indices(5, 0), -100), ("sum",)


def _update_rows(make, states):
    shapes = [(5, 67), ()]
    return [make(*shape, positive=column > 2) for shape in shapes for column in range(2 + states)]


@cases_of("sgd_update")
def sgd_update(op, make):
    for states, options in [(1, (True, True, False)), (1, (False, False, True)), (0, (True, False, False))]:
        yield (0.1, 0.01, 0.9, 1.0, *_update_rows(make, states)), (states, options)


@cases_of("adam_update")
def adam_update(op, make):
    for states, options in [(2, (False, True, False)), (3, (True, False, True))]:
        yield (0.01, 0.9, 0.999, 3.0, 1e-8, 0.1, 0.99, *_update_rows(make, states)), (states, options)


@cases_of("backward")
def backward(op, make):
    """The tape of `a * b`, where `b` is broadcast. The gradient tests run the tape of every other op."""
    a, b = (Size((5, 17)), make.dtype), (Size((17,)), make.dtype)
    leaves = [Step(None, (), (), (leaf,), (), (), True) for leaf in (a, b)]
    product = Step(OPS["mul"], (), (a, b), (a,), (1, 2), (0, 1), False)
    yield (make(5, 17), make(5, 17), make(17)), ((product, *leaves), (0,))
