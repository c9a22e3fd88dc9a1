"""The shortcuts record exactly what `apply` does."""

import itertools

import pytest

import brazier as bz
from brazier._autodiff.modes import set_interceptor
from brazier._tensor import base, writes

F = bz.nn.functional
CALLS = {
    "t": lambda a, b, row: a.tanh(),
    "tt": lambda a, b, row: a * b,
    "tt, twice the same": lambda a, b, row: a * a,
    "tf": lambda a, b, row: a / 3.0,
    "ft": lambda a, b, row: 3.0 / a,
    "ttt": F.linear,
    "tftt": lambda a, b, row: F.layer_norm(a, (4,), row, row),
    "tff": lambda a, b, row: F.relu6(a),
    "tttf": lambda a, b, row: F.scaled_dot_product_attention(a, b, b),
}
#: What an operand can be: stored, recorded, or a view of either.
FORMS = [lambda x: x, bz.neg, lambda x: x.neg().T, lambda x: x.T]


def outline(item):
    if isinstance(item, tuple | list):
        return [outline(each) for each in item]
    return (item.spec, item.slot if item.buffer is None else item.buffer) if hasattr(item, "buffer") else item


def recorded(call, operands, forms, backend):
    backend.flush()
    result = call(*[form(x) for form, x in zip(forms, operands, strict=False)], operands[2])
    trace, node = backend._current.trace, result._node
    tape = node and (node.signature, node.kept, outline(node.saved), [x and x.signature for x in node.sources])
    return list(trace.log), list(trace.numbers), dict(trace.inputs), len(trace.results), trace.heavy_ops, tape


def plainly(op, attrs, *operands):
    return base.apply(op, attrs, *operands)


@pytest.mark.parametrize("is_taping", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_the_trace_and_the_tape_are_the_same(name, is_taping, jit_device, monkeypatch):
    operands = [bz.tensor([[1.0] * 4] * 4, device=jit_device, requires_grad=each) for each in (True, False)]
    operands.append(bz.tensor([1.0] * 4, device=jit_device, requires_grad=True))
    backend, apply, general = operands[0].device._backend, base.apply, []
    for forms in itertools.product(FORMS, repeat=2):
        with bz.set_grad_enabled(is_taping):
            set_interceptor(plainly, True)
            try:
                expected = recorded(CALLS[name], operands, forms, backend)
            finally:
                set_interceptor(plainly, False)
            with monkeypatch.context() as patch:
                patch.setattr(base, "apply", lambda op, *rest: general.append(op.name) or apply(op, *rest))
                assert recorded(CALLS[name], operands, forms, backend) == expected
    assert not general


def test_a_convolution_and_its_norm_take_them_once_the_filters_are_arranged(jit_device, monkeypatch):
    block = bz.nn.Sequential(bz.nn.Conv2d(3, 8, 3), bz.nn.BatchNorm2d(8), bz.nn.Conv2d(8, 4, 1, bias=False))
    block, x = block.to(jit_device).eval(), bz.randn(2, 3, 6, 6, device=jit_device)
    with bz.no_grad():
        bz.synchronize()
        expected = block(x).cpu()
        monkeypatch.setattr(base, "apply", None)
        result = block(x)
        monkeypatch.undo()
    assert bz.equal(result.cpu(), expected)


def test_an_optimizers_step_is_recorded_the_same(jit_device, monkeypatch):
    def trained():
        weights = [bz.arange(6.0, device=jit_device).view(shape).clone().requires_grad_() for shape in ((2, 3), (6,))]
        optimizer = bz.optim.AdamW(weights)
        for _ in range(3):
            optimizer.zero_grad()
            loss = (weights[0].flatten() * weights[1]).sum()
            loss.backward(retain_graph=True)
            optimizer.step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        return [x.tolist() for x in weights]

    expected = trained()
    monkeypatch.setattr(writes, "record_writes", lambda *_: False)
    assert trained() == expected


def test_cross_entropy_still_checks_what_its_memo_does_not_cover():
    logits, cross_entropy = bz.zeros(2, 3, device="cpu"), bz.nn.functional.cross_entropy
    for _ in range(2):
        assert cross_entropy(logits, bz.tensor([0, 2], device="cpu")).item() == pytest.approx(1.0986123)
    with pytest.raises(IndexError):
        cross_entropy(logits, bz.tensor([0, 3], device="cpu"))
    ignoring = cross_entropy(logits, bz.tensor([0, 3], device="cpu"), ignore_index=3, reduction="none")
    assert ignoring.tolist() == pytest.approx([1.0986123, 0])
