"""Each op in PyTorch's terms. An oracle takes the operands and then the attributes, as the op's own rules do."""

import math

import torch
from torch.nn import functional as F

#: Ops that PyTorch has no counterpart of. The tests of random numbers, autograd, optimizers and quantization
#: cover them.
WITHOUT_ORACLE = {"random_bits", "uniform", "normal", "backward", "sgd_update", "adam_update"}
WITHOUT_ORACLE |= {"unpack", "dequantize", "quantized_linear"}


def _dtype(dtype):
    return getattr(torch, dtype.name)


def _key(x, spans):
    key = [slice(None)] * x.dim()
    for dim, (start, length), step in spans:
        key[dim] = slice(start, start + length * step, step)
    return tuple(key)


def _slice(x, dim, bounds, step):
    if step < 0:
        x, bounds, step = x.flip(dim), (x.shape[dim] - 1 - bounds[0], bounds[1]), -step
    return x[_key(x, [(dim, bounds, step)])]


def _view(x, chain):
    for op, attrs in chain:
        x = ORACLES[op.name](x, *attrs)
    return x


def _write(base, x, chain):
    homes = _view(torch.arange(base.numel()).view(base.shape), chain)
    return base.flatten().index_put((homes,), x).view(base.shape)


def _paste(base, *args):
    result = base.clone()
    for piece, region in zip(args[:-1], args[-1], strict=True):
        result[_key(base, region)] = piece
    return result


def _selection(lookup, indices):
    given, grids = iter(indices), torch.meshgrid(*map(torch.arange, lookup.shape), indexing="ij")
    return tuple(next(given).expand(lookup.shape) if dim is None else grids[dim] for dim in lookup.follows)


def _prod(x, dims, keepdim):
    for dim in reversed(dims):
        x = x.prod(dim, keepdim, dtype=x.dtype)
    return x.clone()


def _contract(a, b, roles):
    batch, rows, columns, inner = roles.split(a.shape, b.shape)
    left, right = (x.reshape(math.prod(batch), -1, math.prod(inner)) for x in (a, b))
    return (left @ right.mT).view(*batch, *rows, *columns)


def _convolution(x, weight, *args):
    *bias, windows, groups = args
    x = F.pad(x, [margin for w in reversed(windows) for margin in (w.before, w.after)])
    strides, dilations = [w.stride for w in windows], [w.dilation for w in windows]
    return getattr(F, f"conv{len(windows)}d")(x, weight, *bias or [None], strides, 0, dilations, groups)


def _adjoint(function, shape, grad):
    x = torch.zeros(shape, dtype=grad.dtype, requires_grad=True)
    return torch.autograd.grad(function(x), x, grad, create_graph=True)[0]


def _conv_weight(grad, x, windows, groups):
    shape = (grad.shape[1], x.shape[1] // groups, *[w.size for w in windows])
    return _adjoint(lambda weight: _convolution(x, weight, windows, groups), shape, grad)


def _max_pool(x, windows, ceil_mode):
    size, stride, padding, _, dilation = zip(*windows, strict=True)
    # In one dimension, only the form with indices takes integers.
    return getattr(F, f"max_pool{len(windows)}d_with_indices")(x, size, stride, padding, dilation, ceil_mode)[0]


def _avg_pool(x, windows, ceil_mode, count_padding, divisor):
    size, stride, padding, _, _ = zip(*windows, strict=True)
    pool = getattr(F, f"avg_pool{len(windows)}d")
    return pool(x, size, stride, padding, ceil_mode, count_padding, *[divisor] * bool(divisor))


def _attention(query, key, value, scale, *args):
    *mask, causal = args
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(query, key, value, *mask, is_causal=causal, scale=scale)


def _attention_backward(grad, out, normalisers, *args):
    inputs = [x.detach().requires_grad_() for x in args[:3]]
    return torch.autograd.grad(_attention(*inputs, *args[3:]), inputs, grad, materialize_grads=True)


def _affine(*parameters):
    return [p if torch.is_tensor(p) else None for p in parameters]


def _normalize(x, eps, weight, bias, dims, per_channel):
    if per_channel:
        return F.batch_norm(x, None, None, *_affine(weight, bias), training=True, eps=eps)
    return F.layer_norm(x, x.shape[dims[0] :], *_affine(weight, bias), eps)


def _running_statistics(momentum, x, mean, variance, dims):
    F.batch_norm(x, mean, variance, training=True, momentum=momentum)
    return mean, variance


def _elementwise(function, **options):
    """Not all of PyTorch's functions take a number in every place."""

    def oracle(*operands):
        dtype = torch.result_type(*operands) if len(operands) == 2 else None
        return function(*[x if torch.is_tensor(x) else torch.tensor(x, dtype=dtype) for x in operands], **options)

    return oracle


def _clamp(function):
    """A limit that is a number and one that is a tensor have separate rules in PyTorch."""
    return lambda x, limit: function(x, limit) if torch.is_tensor(x) else _elementwise(function)(x, limit)


def _precisely(function):
    """In float64, where PyTorch's own rounding is far below the tolerance, and where it takes every operand."""

    def oracle(*operands):
        dtype = _elementwise(torch.atan2)(operands[0], operands[-1]).dtype
        return function(*[torch.as_tensor(x, dtype=torch.float64) for x in operands]).to(dtype)

    return oracle


def _digamma(x):
    """PyTorch's own derivative has only nine digits."""
    fixed = x.detach()
    return fixed.digamma() + (x - fixed) * torch.special.zeta(2, fixed) if x.requires_grad else x.digamma()


_SPECIAL = ("xlog1py", "erfcx", "ndtri", "log_ndtr", "zeta", "i0e")

ORACLES = {
    **{name: _precisely(getattr(torch.special, name)) for name in _SPECIAL},
    "normal_cdf": _precisely(torch.special.ndtr),
    "digamma": _precisely(_digamma),
    "i1": _precisely(lambda x: torch.special.i1(x).copysign(x)),  # PyTorch's loses the sign of zero.
    "i1e": _precisely(lambda x: torch.special.i1e(x).copysign(x)),
    "logaddexp": _precisely(torch.logaddexp),
    "logaddexp2": _precisely(torch.logaddexp2),
    "cbrt": _precisely(lambda x: (x.abs() ** (1 / 3)).copysign(x)),
    "bitcast": lambda x, source, dtype: x.to(_dtype(source)).view(_dtype(dtype)),
    "hypot": _elementwise(lambda a, b: torch.hypot(a * 1.0, b * 1.0)),
    "argsort": lambda x, dim, descending: x.argsort(dim=dim, descending=descending, stable=True),
    "searchsorted": lambda x, values, right: torch.searchsorted(x + 0, values + 0, right=right),
    "cast": lambda x, dtype: x.to(_dtype(dtype)),
    "copy": torch.clone,
    "fence": torch.clone,
    "where": torch.where,
    "trunc_divide": _elementwise(torch.div, rounding_mode="trunc"),
    "clamp_min": _clamp(torch.clamp_min),
    "clamp_max": _clamp(torch.clamp_max),
    "full": lambda fill, shape, dtype, _: torch.full(shape, fill, dtype=_dtype(dtype)),
    "iota": lambda shape, dtype, _: torch.arange(math.prod(shape)).view(shape).to(_dtype(dtype)),
    "reshape": torch.reshape,
    "permute": torch.permute,
    "expand": torch.broadcast_to,
    "slice": _slice,
    "pad": lambda x, margins, fill: F.pad(
        x, [margins[2 * dim + side] for dim in reversed(range(x.dim())) for side in (0, 1)], value=fill
    ),
    "paste": _paste,
    "view": _view,
    "write": _write,
    "cat": lambda *args: torch.cat(args[:-1], args[-1]),
    "unfold": lambda x, dim, w, _: x.unfold(dim, w.span, w.stride)[..., :: w.dilation],
    "take": lambda x, *args: x[_selection(args[-1], args[:-1])],
    "put": lambda base, values, *args: base.index_put(_selection(args[-2], args[:-2]), values, args[-1]),
    "embedding": lambda weight, ids, padding: F.embedding(ids, weight, padding),
    "sum": lambda x, dims, keepdim: x.sum(dims, keepdim, dtype=x.dtype),
    "prod": _prod,
    "amax": torch.amax,
    "amin": torch.amin,
    "argmax": torch.argmax,
    "argmin": torch.argmin,
    "mean": torch.mean,
    "logsumexp": lambda x, dims, keepdim: x.logsumexp(dims or 0, keepdim),
    "softmax": lambda x, dims: x.softmax(*dims),
    "log_softmax": lambda x, dims: x.log_softmax(*dims),
    "cumsum": lambda x, dim: x.cumsum(dim).to(x.dtype),
    "contract": _contract,
    "matmul": torch.matmul,
    "linear": F.linear,
    "convolution": _convolution,
    "conv_transpose": lambda grad, weight, windows, groups, shape: _adjoint(
        lambda x: _convolution(x, weight, windows, groups), shape, grad
    ),
    "conv_weight": _conv_weight,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "attention": _attention,
    "attention_backward": _attention_backward,
    # With AVX-512, PyTorch's float32 kernel gives NaN for infinity.
    "gelu": lambda x, approximate: F.gelu(x.double(), approximate="tanh" if approximate else "none").to(x.dtype),
    "silu": F.silu,
    "hardtanh": F.hardtanh,
    "normalize": _normalize,
    "running_statistics": _running_statistics,
    "fixed_normalize": lambda x, eps, weight, bias, mean, variance: F.batch_norm(
        x, mean.detach(), variance.detach(), *_affine(weight, bias), eps=eps
    ),
    "cross_entropy": lambda logits, target, ignored, reduction: F.cross_entropy(
        logits, target, ignore_index=ignored, reduction=reduction
    ),
}


def oracle_for(op):
    """An op that is not listed is elementwise, and has PyTorch's name."""
    return ORACLES.get(op.name) or _elementwise(getattr(torch, op.name))
