"""The functions that are also methods of `Tensor`, by module."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from brazier._tensor import (
    arranging,
    contractions,
    counting,
    diagonals,
    indexing,
    mathematical,
    pointwise,
    products,
    random,
    reductions,
    scans,
    scattering,
    shaping,
    sorting,
    statistics,
)
from brazier._tensor import complex as complex_numbers
from brazier._tensor.base import TensorBase

if TYPE_CHECKING:
    from brazier._tensor.tensor import Tensor


def _deferred(name: str) -> Callable[..., Any]:
    """A method whose function belongs to a higher layer, which is imported on first use."""

    def method(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module("brazier"), name)(*args, **kwargs)

    method.__name__ = method.__qualname__ = name
    return method


def _deferred_tensor(name: str) -> Callable[..., Tensor]:
    """One whose result is a single tensor, for an editor to complete."""
    return _deferred(name)


class Methods(TensorBase):
    __slots__ = ()

    view = shaping.view
    expand = shaping.expand
    repeat = shaping.repeat
    contiguous = shaping.contiguous
    is_contiguous = shaping.is_contiguous
    reshape = shaping.reshape
    flatten = shaping.flatten
    unflatten = shaping.unflatten
    squeeze = shaping.squeeze
    unsqueeze = shaping.unsqueeze
    permute = shaping.permute
    transpose = shaping.transpose
    t = shaping.t
    broadcast_to = shaping.broadcast_to
    narrow = shaping.narrow
    select = shaping.select
    unbind = shaping.unbind
    split = shaping.split
    chunk = shaping.chunk
    flip = shaping.flip
    swapdims = transpose
    unsafe_split = split
    unsafe_chunk = chunk

    movedim = arranging.movedim
    moveaxis = movedim
    swapaxes = arranging.swapaxes
    adjoint = arranging.adjoint
    ravel = arranging.ravel
    sum_to_size = arranging.sum_to_size
    flipud = arranging.flipud
    fliplr = arranging.fliplr
    rot90 = arranging.rot90
    roll = arranging.roll
    tile = arranging.tile
    repeat_interleave = arranging.repeat_interleave
    unfold = arranging.unfold
    split_with_sizes = arranging.split_with_sizes
    tensor_split = arranging.tensor_split
    hsplit = arranging.hsplit
    vsplit = arranging.vsplit
    dsplit = arranging.dsplit
    narrow_copy = arranging.narrow_copy

    diagonal = diagonals.diagonal
    diag_embed = diagonals.diag_embed
    diag = diagonals.diag
    diagflat = diagonals.diagflat
    trace = diagonals.trace

    gather = indexing.gather
    scatter_add = indexing.scatter_add
    index_select = indexing.index_select
    index_add = indexing.index_add
    index_put = indexing.index_put
    masked_select = indexing.masked_select
    nonzero = indexing.nonzero

    take = scattering.take
    put = scattering.put
    take_along_dim = scattering.take_along_dim
    argwhere = scattering.argwhere
    nonzero_static = scattering.nonzero_static
    index_copy = scattering.index_copy
    index_fill = scattering.index_fill
    index_reduce = scattering.index_reduce
    masked_scatter = scattering.masked_scatter
    scatter = scattering.scatter
    scatter_reduce = scattering.scatter_reduce
    slice_scatter = scattering.slice_scatter
    select_scatter = scattering.select_scatter
    diagonal_scatter = scattering.diagonal_scatter

    neg = pointwise.neg
    abs = pointwise.abs
    floor = pointwise.floor
    ceil = pointwise.ceil
    trunc = pointwise.trunc
    round = pointwise.round
    sign = pointwise.sign
    relu = pointwise.relu
    reciprocal = pointwise.reciprocal
    square = pointwise.square
    sqrt = pointwise.sqrt
    rsqrt = pointwise.rsqrt
    exp = pointwise.exp
    expm1 = pointwise.expm1
    log = pointwise.log
    log1p = pointwise.log1p
    sin = pointwise.sin
    cos = pointwise.cos
    tanh = pointwise.tanh
    sigmoid = pointwise.sigmoid
    erf = pointwise.erf
    add = pointwise.add
    sub = pointwise.sub
    mul = pointwise.mul
    div = pointwise.div
    true_divide = pointwise.true_divide
    floor_divide = pointwise.floor_divide
    fmod = pointwise.fmod
    remainder = pointwise.remainder
    pow = pointwise.pow
    clamp = pointwise.clamp
    clamp_min = pointwise.clamp_min
    clamp_max = pointwise.clamp_max
    lerp = pointwise.lerp
    addcmul = pointwise.addcmul
    addcdiv = pointwise.addcdiv
    eq = pointwise.eq
    ne = pointwise.ne
    lt = pointwise.lt
    le = pointwise.le
    gt = pointwise.gt
    ge = pointwise.ge
    bitwise_not = pointwise.bitwise_not
    bitwise_and = pointwise.bitwise_and
    bitwise_or = pointwise.bitwise_or
    bitwise_xor = pointwise.bitwise_xor
    bitwise_left_shift = pointwise.bitwise_left_shift
    bitwise_right_shift = pointwise.bitwise_right_shift
    logical_not = pointwise.logical_not
    logical_and = pointwise.logical_and
    logical_or = pointwise.logical_or
    logical_xor = pointwise.logical_xor
    masked_fill = pointwise.masked_fill
    tril = pointwise.tril
    triu = pointwise.triu
    absolute = abs
    negative = neg
    fix = trunc
    subtract = sub
    multiply = mul
    divide = div
    clip = clamp
    not_equal = ne
    less = lt
    less_equal = le
    greater = gt
    greater_equal = ge
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    isnan = pointwise.isnan
    isinf = pointwise.isinf
    isfinite = pointwise.isfinite
    isclose = pointwise.isclose
    allclose = pointwise.allclose
    equal = pointwise.equal

    tan = mathematical.tan
    asin = mathematical.asin
    acos = mathematical.acos
    atan = mathematical.atan
    sinh = mathematical.sinh
    cosh = mathematical.cosh
    asinh = mathematical.asinh
    acosh = mathematical.acosh
    atanh = mathematical.atanh
    sinc = mathematical.sinc
    exp2 = mathematical.exp2
    log2 = mathematical.log2
    log10 = mathematical.log10
    cbrt = mathematical.cbrt
    erfc = mathematical.erfc
    erfinv = mathematical.erfinv
    lgamma = mathematical.lgamma
    digamma = mathematical.digamma
    i0 = mathematical.i0
    atan2 = mathematical.atan2
    hypot = mathematical.hypot
    copysign = mathematical.copysign
    xlogy = mathematical.xlogy
    deg2rad = mathematical.deg2rad
    rad2deg = mathematical.rad2deg
    frac = mathematical.frac
    sgn = mathematical.sgn
    heaviside = mathematical.heaviside
    nan_to_num = mathematical.nan_to_num
    float_power = mathematical.float_power
    logit = mathematical.logit
    mvlgamma = mathematical.mvlgamma
    igamma = mathematical.igamma
    igammac = mathematical.igammac
    ldexp = mathematical.ldexp
    nextafter = mathematical.nextafter
    gcd = mathematical.gcd
    lcm = mathematical.lcm
    arcsin = asin
    arccos = acos
    arctan = atan
    arctan2 = atan2
    arcsinh = asinh
    arccosh = acosh
    arctanh = atanh
    logaddexp = mathematical.logaddexp
    logaddexp2 = mathematical.logaddexp2
    positive = mathematical.positive
    signbit = mathematical.signbit
    fmax = mathematical.fmax
    fmin = mathematical.fmin
    isposinf = mathematical.isposinf
    isneginf = mathematical.isneginf
    frexp = mathematical.frexp

    is_complex = complex_numbers.is_complex
    conj = complex_numbers.conj
    conj_physical = conj
    resolve_conj = complex_numbers.resolve_conj
    resolve_neg = resolve_conj
    isreal = complex_numbers.isreal
    angle = complex_numbers.angle

    sum = reductions.sum
    prod = reductions.prod
    mean = reductions.mean
    amax = reductions.amax
    amin = reductions.amin
    max = reductions.max
    min = reductions.min
    argmax = reductions.argmax
    argmin = reductions.argmin
    logsumexp = reductions.logsumexp
    any = reductions.any
    all = reductions.all
    var = reductions.var
    std = reductions.std
    cumsum = reductions.cumsum
    softmax = reductions.softmax
    log_softmax = reductions.log_softmax

    aminmax = statistics.aminmax
    count_nonzero = statistics.count_nonzero
    nansum = statistics.nansum
    nanmean = statistics.nanmean
    cov = statistics.cov
    corrcoef = statistics.corrcoef
    dist = statistics.dist
    renorm = statistics.renorm

    cumprod = scans.cumprod
    logcumsumexp = scans.logcumsumexp
    cummax = scans.cummax
    cummin = scans.cummin
    diff = scans.diff

    sort = sorting.sort
    argsort = sorting.argsort
    msort = sorting.msort
    topk = sorting.topk
    kthvalue = sorting.kthvalue
    median = sorting.median
    nanmedian = sorting.nanmedian
    mode = sorting.mode
    quantile = sorting.quantile
    nanquantile = sorting.nanquantile

    unique = counting.unique
    unique_consecutive = counting.unique_consecutive
    bincount = counting.bincount
    histc = counting.histc
    histogram = counting.histogram

    matmul = products.matmul
    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot
    vdot = products.vdot
    outer = products.outer
    ger = outer
    addmm = products.addmm
    addmv = products.addmv
    addr = products.addr
    baddbmm = products.baddbmm
    addbmm = products.addbmm

    inner = contractions.inner
    kron = contractions.kron

    bernoulli = random.bernoulli
    multinomial = random.multinomial

    cholesky = _deferred_tensor("cholesky")
    cholesky_inverse = _deferred_tensor("cholesky_inverse")
    cholesky_solve = _deferred_tensor("cholesky_solve")
    cross = _deferred_tensor("cross")
    det = _deferred_tensor("det")
    geqrf = _deferred("geqrf")
    inverse = _deferred_tensor("inverse")
    logdet = _deferred_tensor("logdet")
    lu = _deferred("lu")
    lu_solve = _deferred_tensor("lu_solve")
    matrix_exp = _deferred_tensor("matrix_exp")
    matrix_power = _deferred_tensor("matrix_power")
    norm = _deferred_tensor("norm")
    orgqr = _deferred_tensor("orgqr")
    ormqr = _deferred_tensor("ormqr")
    pinverse = _deferred_tensor("pinverse")
    qr = _deferred("qr")
    slogdet = _deferred("slogdet")
    svd = _deferred("svd")
    triangular_solve = _deferred("triangular_solve")
    stft = _deferred_tensor("stft")
    istft = _deferred_tensor("istft")
