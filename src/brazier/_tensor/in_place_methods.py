"""The methods that change their tensor, and return it."""

from brazier._tensor import (
    diagonals,
    indexing,
    mathematical,
    pointwise,
    products,
    random,
    reductions,
    sampling,
    scans,
    scattering,
    shaping,
    statistics,
    writes,
)
from brazier._tensor.autocasting import exempt
from brazier._tensor.base import TensorBase
from brazier._tensor.writes import in_place, rearranged_in_place

#: An accumulator keeps its precision.
_without_autocast = exempt(widens_on=frozenset())


class InPlaceMethods(TensorBase):
    __slots__ = ()

    copy_ = writes.copy_
    fill_ = writes.fill_
    zero_ = writes.zero_
    fill_diagonal_ = diagonals.fill_diagonal_
    uniform_ = random.uniform_
    normal_ = random.normal_
    bernoulli_ = random.bernoulli_
    exponential_ = sampling.exponential_
    cauchy_ = sampling.cauchy_
    log_normal_ = sampling.log_normal_
    geometric_ = sampling.geometric_
    random_ = sampling.random_

    squeeze_ = rearranged_in_place(shaping.squeeze)
    unsqueeze_ = rearranged_in_place(shaping.unsqueeze)
    transpose_ = rearranged_in_place(shaping.transpose)
    t_ = rearranged_in_place(shaping.t)

    scatter_add_ = in_place(indexing.scatter_add)
    index_add_ = in_place(indexing.index_add)
    index_put_ = in_place(indexing.index_put)

    put_ = in_place(scattering.put)
    index_copy_ = in_place(scattering.index_copy)
    index_fill_ = in_place(scattering.index_fill)
    index_reduce_ = in_place(scattering.index_reduce)
    masked_scatter_ = in_place(scattering.masked_scatter)
    scatter_ = in_place(scattering.scatter)
    scatter_reduce_ = in_place(scattering.scatter_reduce)

    neg_ = in_place(pointwise.neg)
    abs_ = in_place(pointwise.abs)
    floor_ = in_place(pointwise.floor)
    ceil_ = in_place(pointwise.ceil)
    trunc_ = in_place(pointwise.trunc)
    round_ = in_place(pointwise.round)
    sign_ = in_place(pointwise.sign)
    relu_ = in_place(pointwise.relu)
    reciprocal_ = in_place(pointwise.reciprocal)
    square_ = in_place(pointwise.square)
    sqrt_ = in_place(pointwise.sqrt)
    rsqrt_ = in_place(pointwise.rsqrt)
    exp_ = in_place(pointwise.exp)
    expm1_ = in_place(pointwise.expm1)
    log_ = in_place(pointwise.log)
    log1p_ = in_place(pointwise.log1p)
    sin_ = in_place(pointwise.sin)
    cos_ = in_place(pointwise.cos)
    tanh_ = in_place(pointwise.tanh)
    sigmoid_ = in_place(pointwise.sigmoid)
    erf_ = in_place(pointwise.erf)
    add_ = in_place(pointwise.add)
    sub_ = in_place(pointwise.sub)
    mul_ = in_place(pointwise.mul)
    div_ = in_place(pointwise.div)
    true_divide_ = in_place(pointwise.true_divide)
    floor_divide_ = in_place(pointwise.floor_divide)
    fmod_ = in_place(pointwise.fmod)
    remainder_ = in_place(pointwise.remainder)
    pow_ = in_place(pointwise.pow)
    clamp_ = in_place(pointwise.clamp)
    clamp_min_ = in_place(pointwise.clamp_min)
    clamp_max_ = in_place(pointwise.clamp_max)
    lerp_ = in_place(pointwise.lerp)
    addcmul_ = in_place(pointwise.addcmul)
    addcdiv_ = in_place(pointwise.addcdiv)
    eq_ = in_place(pointwise.eq)
    ne_ = in_place(pointwise.ne)
    lt_ = in_place(pointwise.lt)
    le_ = in_place(pointwise.le)
    gt_ = in_place(pointwise.gt)
    ge_ = in_place(pointwise.ge)
    bitwise_not_ = in_place(pointwise.bitwise_not)
    bitwise_and_ = in_place(pointwise.bitwise_and)
    bitwise_or_ = in_place(pointwise.bitwise_or)
    bitwise_xor_ = in_place(pointwise.bitwise_xor)
    bitwise_left_shift_ = in_place(pointwise.bitwise_left_shift)
    bitwise_right_shift_ = in_place(pointwise.bitwise_right_shift)
    logical_not_ = in_place(pointwise.logical_not)
    logical_and_ = in_place(pointwise.logical_and)
    logical_or_ = in_place(pointwise.logical_or)
    logical_xor_ = in_place(pointwise.logical_xor)
    masked_fill_ = in_place(pointwise.masked_fill)
    tril_ = in_place(pointwise.tril)
    triu_ = in_place(pointwise.triu)
    absolute_ = abs_
    negative_ = neg_
    fix_ = trunc_
    subtract_ = sub_
    multiply_ = mul_
    divide_ = div_
    clip_ = clamp_
    not_equal_ = ne_
    less_ = lt_
    less_equal_ = le_
    greater_ = gt_
    greater_equal_ = ge_

    tan_ = in_place(mathematical.tan)
    asin_ = in_place(mathematical.asin)
    acos_ = in_place(mathematical.acos)
    atan_ = in_place(mathematical.atan)
    sinh_ = in_place(mathematical.sinh)
    cosh_ = in_place(mathematical.cosh)
    asinh_ = in_place(mathematical.asinh)
    acosh_ = in_place(mathematical.acosh)
    atanh_ = in_place(mathematical.atanh)
    sinc_ = in_place(mathematical.sinc)
    exp2_ = in_place(mathematical.exp2)
    log2_ = in_place(mathematical.log2)
    log10_ = in_place(mathematical.log10)
    cbrt_ = in_place(mathematical.cbrt)
    erfc_ = in_place(mathematical.erfc)
    erfinv_ = in_place(mathematical.erfinv)
    lgamma_ = in_place(mathematical.lgamma)
    digamma_ = in_place(mathematical.digamma)
    i0_ = in_place(mathematical.i0)
    atan2_ = in_place(mathematical.atan2)
    hypot_ = in_place(mathematical.hypot)
    copysign_ = in_place(mathematical.copysign)
    xlogy_ = in_place(mathematical.xlogy)
    deg2rad_ = in_place(mathematical.deg2rad)
    rad2deg_ = in_place(mathematical.rad2deg)
    frac_ = in_place(mathematical.frac)
    sgn_ = in_place(mathematical.sgn)
    heaviside_ = in_place(mathematical.heaviside)
    nan_to_num_ = in_place(mathematical.nan_to_num)
    float_power_ = in_place(mathematical.float_power)
    logit_ = in_place(mathematical.logit)
    mvlgamma_ = in_place(mathematical.mvlgamma)
    igamma_ = in_place(mathematical.igamma)
    igammac_ = in_place(mathematical.igammac)
    ldexp_ = in_place(mathematical.ldexp)
    nextafter_ = in_place(mathematical.nextafter)
    gcd_ = in_place(mathematical.gcd)
    lcm_ = in_place(mathematical.lcm)
    arcsin_ = asin_
    arccos_ = acos_
    arctan_ = atan_
    arctan2_ = atan2_
    arcsinh_ = asinh_
    arccosh_ = acosh_
    arctanh_ = atanh_

    cumsum_ = in_place(reductions.cumsum)

    renorm_ = in_place(statistics.renorm)

    cumprod_ = in_place(scans.cumprod)

    addmm_ = in_place(_without_autocast(products.addmm))
    addmv_ = in_place(_without_autocast(products.addmv))
    addr_ = in_place(products.addr)
    baddbmm_ = in_place(_without_autocast(products.baddbmm))
    addbmm_ = in_place(_without_autocast(products.addbmm))
