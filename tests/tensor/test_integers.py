"""A NumPy integer or a tensor of rank 0 serves wherever a size, an offset or a dimension is asked for."""

import numpy as np
import pytest

import brazier as bz
from brazier._ops.signature import SIGNATURES
from tests.tensor.snippets import assert_same, run

CALLS = """
v.repeat(N(2)), v.tile((N(2),)), v.repeat_interleave(N(2)), m.repeat_interleave(N(2), N(1)), v.expand(N(2), N(4))
m.view(N(4), N(3)), m.reshape([N(12)]), m.unflatten(N(1), (N(2), N(2))), x.flatten(N(1), N(2))
v.broadcast_to((N(2), 4)), m.narrow(N(1), N(1), N(2)), m.select(N(1), N(2)), m[N(1):N(3):N(1)]
m.unfold(N(1), N(2), N(2)), m.unbind(N(1)), m.split([N(1), N(2)]), m.chunk(N(2), N(1)), m.tensor_split(N(2))
m.tensor_split([N(1)]), m.hsplit(N(2)), m.transpose(N(0), N(1)), m.permute(N(1), N(0)), m.movedim(N(0), N(1))
m.unsqueeze(N(1)), m[:1].squeeze(N(0)), m.roll(N(1), N(1)), m.roll((N(1),), (N(0),)), m.flip(N(1)), m.rot90(N(1))
t.cat([m, m], N(1)), t.stack([m, m], N(1)), m.tril(N(1)), m.triu(N(1)), m.diagonal(N(1)), v.diag(N(1))
v.diag_embed(N(1)), t.tril_indices(N(2), N(3), N(1)), m.sum(N(1)), m.mean((N(1),)), m.max(dim=N(1)), m.argmax(N(1))
m.cumsum(N(1)), m.cumprod(N(1)), m.softmax(N(1)), m.var(N(1)), m.topk(N(2), N(1)), m.kthvalue(N(2)), m.sort(N(0))
m.median(N(0)), m.diff(N(2)), m.cummax(N(1)), m.logsumexp(N(1)), m.gather(N(1), i % 4), m.index_select(N(1), i[0])
m.scatter(N(1), i % 4, 1), m.index_fill(N(1), i[0], 1), t.zeros(N(2), N(3)), t.full((N(2),), 1), t.eye(N(2), N(3))
t.arange(N(3)), t.linspace(0, 1, N(3)), m.new_ones(N(2)), t.randperm(N(3)).sum(), m.size(N(1))
i[0].bincount(minlength=N(6)), v.histc(N(2)), m.round(decimals=N(1)), m.sum_to_size(N(1), N(4))
t.combinations(v, N(2))
""".strip().splitlines()


def is_plain(attr):
    attr = getattr(attr, "content", attr)
    return all(map(is_plain, attr)) if isinstance(attr, tuple) else not isinstance(attr, bz.Tensor | np.integer)


@pytest.mark.parametrize("device", ["numpy"])
@pytest.mark.parametrize("kind", ["T", "np.int64"])
@pytest.mark.parametrize("code", CALLS, ids=[code[:30] for code in CALLS])
def test_it_acts_as_an_int_and_never_reaches_the_planner(code, kind, default_device):
    code = f"i = T([[3, 1, 1, 0], [2, 2, 0, 2]]); {code}"
    SIGNATURES.clear()
    actual = run(bz, f"N = {kind}; {code}")
    assert all(is_plain(signature.attrs) for signature in SIGNATURES.values())
    assert_same(actual, run(bz, f"N = int; {code}"), code)


WHOLE_ONLY = (
    """
m.view(N(4), 3); m.reshape(4, N(3)); m.transpose(N(0), 1); x.flatten(N(1)); m.unsqueeze(N(1)); m[:1].squeeze(N(0))
m.narrow(1, N(1), 2); m.select(0, N(1)); m[N(1):]; m.permute(N(1), 0); m.movedim(N(0), 1); v.expand(N(2), 4)
m.diagonal(0, N(0), 1); m.softmax(N(1)); m.log_softmax(N(1)); m.sum(N(1))
F.conv2d(p, k, stride=N(1)); F.conv2d(p, k, padding=(1, N(1))); F.conv2d(p, k, groups=N(1))
F.conv_transpose2d(p, k, groups=N(1)); F.conv_transpose2d(p, k, stride=N(1)); F.max_pool2d(p, N(2))
F.avg_pool2d(p, 2, divisor_override=N(3)); F.unfold(p, (2, N(2))); F.embedding(T([1]), m, N(1))
F.cross_entropy(m, T([0, 1, 2]), ignore_index=N(1))
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


@pytest.mark.parametrize("kind", ["float", "np.float32"])
@pytest.mark.parametrize("code", WHOLE_ONLY)
def test_a_float_is_refused_even_after_the_integer_that_it_equals(code, kind, default_device):
    code = f"F = t.nn.functional; p = grid(1, 2, 4, 4); k = grid(2, 2, 3, 3); {code}"
    run(bz, f"N = int; {code}")
    with pytest.raises(TypeError, match="integer"):
        run(bz, f"N = {kind}; {code}")


def test_a_tensor_as_the_dimension_of_softmax_is_read_at_each_call(default_device):
    x, dim = bz.tensor([[0.0, 0.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0]]), bz.tensor(0)
    assert x.softmax(dim)[0, 0].item() == 0.25
    assert x.softmax(dim.add_(1))[0, 0].item() == 0.5


def test_a_number_as_the_weight_of_layer_norm_does_not_pass_for_none(default_device):
    x = bz.ones(2, 3)
    bz.nn.functional.layer_norm(x, (3,))
    with pytest.raises(TypeError, match="expected a tensor"):
        bz.nn.functional.layer_norm(x, (3,), 2.0)


@pytest.mark.parametrize("loss", [bz.nn.functional.cross_entropy, bz.nn.functional.nll_loss])
def test_the_ignored_class_does_not_wrap_in_a_narrow_target(loss, default_device):
    def value_and_gradient(dtype):
        scores = bz.arange(400.0).view(2, 200).sin().requires_grad_()
        result = loss(scores, bz.tensor([156, 3], dtype=dtype))
        return result.item(), bz.autograd.grad(result, scores)[0].tolist()

    assert value_and_gradient(bz.uint8) == value_and_gradient(bz.int64)


def test_the_padding_row_does_not_wrap_in_narrow_ids(default_device):
    weight = bz.ones(400, 1, requires_grad=True)
    bz.nn.functional.embedding(bz.tensor([44], dtype=bz.uint8), weight, padding_idx=300).sum().backward()
    assert weight.grad.nonzero().tolist() == [[44, 0]]
