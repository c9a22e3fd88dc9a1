"""Autocast gives PyTorch's dtypes, and the scaler takes its steps."""

import copy
import threading

import numpy as np
import pytest

import brazier as bz
import brazier.nn.functional as F
from brazier._tensor import autocasting
from brazier.amp import GradScaler, autocast, custom_bwd, custom_fwd
from tests.nn.twins import normal, twin_modules

CALLS = """
F.linear(x, w, w[0])
h @ w
x.double() @ w.double()
x.long() @ w.long()
F.conv1d(x[None], w[..., None], w[0])
F.conv_transpose1d(h[None], w[..., None], w[0])
F.scaled_dot_product_attention(x[None], h[None], w[None], x)
F.cross_entropy(h, t.arange(4))
F.layer_norm(h, (4,))
F.batch_norm(h, None, None, w[0], w[1], True)
h.softmax(0)
h.exp()
h.sum()
h.prod()
h + x
F.gelu(h)
F.prelu(h, w[0])
t.addmm(w[0], x, w)
t.baddbmm(w, h[None], w[None])
t.addbmm(w, x[None], w[None])
t.linalg.vecdot(h, w)
F.cross_entropy(h, t.arange(4), label_smoothing=0.1)
F.cross_entropy(h, t.arange(4), w[0].detach().abs())
F.cross_entropy(h, h.softmax(1))
F.nll_loss(h, t.arange(4))
F.binary_cross_entropy(h.sigmoid(), w.sigmoid())
F.binary_cross_entropy_with_logits(h, h.sigmoid())
F.kl_div(h, h.sigmoid(), reduction="sum")
F.mse_loss(h * 512, h)
F.l1_loss(h, h.T)
F.huber_loss(h, h.T)
F.smooth_l1_loss(h, h.T)
F.poisson_nll_loss(h, h.abs())
F.soft_margin_loss(h, h.detach().sign())
F.hinge_embedding_loss(h, h.sign())
F.margin_ranking_loss(h, h.T, h.sign())
F.cosine_embedding_loss(h, h.T, h[0].sign())
F.triplet_margin_loss(h, h.T, -h)
F.multi_margin_loss(h, t.arange(4))
F.multilabel_margin_loss(h, t.eye(4).long() * 2 - 1)
F.ctc_loss(h[:, None].log_softmax(2), t.tensor([[1, 2]]), [4], [2])
F.grid_sample(h[None, None], w.view(1, 2, 4, 2), align_corners=False)
t.cdist(h, w)
h.quantile(0.3)
t.polar(h, h).real
t.view_as_complex(h.view(8, 2)).abs()
t.linalg.solve(h, w)
h.inverse()
t.linalg.cholesky(h @ h.T + 4 * t.eye(4, dtype=h.dtype))
t.cholesky_solve(h, w)
t.linalg.svdvals(h)
t.linalg.eigvalsh(h)
t.linalg.qr(h).R.abs()
t.distributions.MultivariateNormal(h[0], t.eye(4)).log_prob(h)
""".strip().splitlines()
WIDENED_ON_A_GPU = ("F.layer_norm(h, (4,))", "h.softmax(0)", "h.exp()", "h.sum()")


def evaluate(t, code, device, dtype):
    x, w = (t.tensor(normal(4, 4, seed=seed), device=device, requires_grad=True) for seed in range(2))
    with t.autocast(device.partition(":")[0], dtype):
        y = eval(code, {"t": t, "F": t.nn.functional, "x": x, "w": w, "h": x.to(dtype)})
    if y.requires_grad:
        y.sum().backward()
        assert x.grad.dtype is t.float32
    return y


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("code", CALLS)
def test_dtypes_and_values_match_pytorch(torch, code, dtype):
    ours, theirs = evaluate(bz, code, "numpy", getattr(bz, dtype)), evaluate(torch, code, "cpu", getattr(torch, dtype))
    assert f"torch.{ours.dtype.name}" == str(theirs.dtype)
    np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("code", [*WIDENED_ON_A_GPU, "F.batch_norm(h, None, None, training=True)", "F.gelu(h)"])
def test_a_gpu_widens_more(monkeypatch, code):
    policies = {name: policy._replace(device_types={"numpy"}) for name, policy in autocasting._POLICIES.items()}
    monkeypatch.setattr(autocasting, "_POLICIES", policies)
    assert evaluate(bz, code, "numpy", bz.float16).dtype is (bz.float32 if code in WIDENED_ON_A_GPU else bz.float16)


def test_a_model_has_pytorchs_gradients(torch, device):
    models = twin_modules(torch, lambda nn: nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 3)))
    for t, model, place in zip((bz, torch), models, (device, "cpu"), strict=True):
        with t.amp.autocast(place.partition(":")[0], t.bfloat16):
            logits = model.to(place)(t.tensor(normal(3, 4), device=place))
            t.nn.functional.cross_entropy(logits, t.arange(3, device=place)).backward()
        assert logits.dtype is t.bfloat16
    for ours, theirs in zip(*[model.parameters() for model in models], strict=True):
        np.testing.assert_allclose(ours.grad.tolist(), theirs.grad.tolist(), atol=0.02)


def test_it_nests_decorates_and_keeps_to_its_device_and_thread():
    x, seen = bz.ones(2, 2), []

    def product():
        seen.append((x @ x).dtype)

    with autocast("numpy"):
        assert bz.is_autocast_enabled("numpy")
        assert not bz.is_autocast_enabled()
        autocast("numpy", enabled=False)(product)()
        autocast("numpy", bz.float16)(product)()
        product()
        (thread := threading.Thread(target=product)).start()
        thread.join()
    autocast("cuda")(product)()
    assert seen == [bz.float32, bz.float16, bz.bfloat16, bz.float32, bz.float32]
    assert bz.get_autocast_dtype("cuda") is bz.float16
    assert not bz.amp.is_autocast_available("tpu")
    with pytest.raises(RuntimeError, match="one of cpu, numpy, cuda"):
        autocast("tpu")
    with pytest.warns(UserWarning, match="autocast is off"):
        autocast("cpu", bz.float64)


@pytest.mark.parametrize(
    "write",
    [
        lambda total, a: total.addmm_(a, a),
        lambda total, a: total[0].addmv_(a, a[0]),
        lambda total, a: total[None].baddbmm_(a[None], a[None]),
        lambda total, a: total.addbmm_(a[None], a[None]),
        lambda total, a: bz.addmm(total, a, a, out=total),
        lambda total, a: total.add_(bz.mm(a, a, out=bz.empty(1, 1))),
        lambda total, a: total.add_(bz.mv(a, a[0], out=bz.empty(1))),
    ],
)
def test_a_call_that_names_its_destination_is_not_cast(write):
    total = bz.ones(1, 1)
    with autocast(total.device.type, bz.bfloat16):
        write(total, bz.full((1, 1), 1001.0))
    assert total.item() == 1001**2 + 1


def test_an_exempt_function_runs_in_float32():
    with autocast("numpy"):
        assert autocasting.exempt()(bz.matmul)(bz.ones(2, 2).half(), other=bz.ones(2, 2)).dtype is bz.float32


@pytest.mark.parametrize(("cast", "decorates"), [(None, True), (bz.float32, True), (None, False)])
def test_a_function_says_how_it_is_cast(cast, decorates):
    seen = []

    class Square(bz.autograd.Function):
        @staticmethod
        @custom_fwd(device_type="numpy", cast_inputs=cast)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @(custom_bwd(device_type="numpy") if decorates else lambda backward: backward)
        def backward(ctx, grad):
            seen.append((grad.float() @ grad.float()).dtype)
            return grad

    with autocast("numpy"):
        y = Square.apply(bz.ones(2, 2, requires_grad=True).half())
        y.sum().backward()
    assert y.dtype is (cast or bz.bfloat16)
    assert seen == [y.dtype if decorates else bz.float32]


def test_the_scaler_matches_pytorch(torch, device):
    found = []
    for t, place in ((bz, device), (torch, "cpu")):
        x = t.tensor([1.0, 2.0], device=place, requires_grad=True)
        optimizer, scaler, history = t.optim.SGD([x], 0.125), t.amp.GradScaler("cpu", 2.0**14, growth_interval=2), []
        for step in range(8):
            optimizer.zero_grad()
            scaler.scale((x.half() * 3).float().sum()).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update(1024.0 if step == 6 else None)
            history.append((x.tolist(), scaler.get_scale(), scaler.state_dict()))
        found.append(history)
    assert found[0] == found[1]
    assert found[0][1][0] == found[0][2][0]  # A step was skipped.


def test_the_scaler_is_saved_and_can_be_off():
    scaler, twin, off = GradScaler(init_scale=8), GradScaler(), GradScaler(enabled=False)
    scaler.set_growth_factor(3), scaler.set_backoff_factor(0.1), scaler.set_growth_interval(5)
    twin.load_state_dict(copy.deepcopy(scaler).state_dict())
    assert (twin.get_growth_factor(), twin.get_backoff_factor(), twin.get_growth_interval()) == (3, 0.1, 5)
    x = bz.ones((), requires_grad=True)
    assert [y.item() for y in twin.scale((x, x))] == [8, 8]
    off.scale(x).backward()
    off.step(bz.optim.SGD([x], 0.5))
    off.update()
    assert (x.item(), off.get_scale(), off.state_dict(), off.is_enabled()) == (0.5, 1, {}, False)


def test_the_scaler_names_calls_out_of_turn():
    scaler, x = GradScaler(), bz.ones(2, requires_grad=True)
    optimizer = bz.optim.SGD([x])
    with pytest.raises(RuntimeError, match="Call `step` first"):
        scaler.update()
    with pytest.raises(RuntimeError, match="no parameter has a gradient"):
        scaler.step(optimizer)
    scaler.scale(F.mse_loss(x, x * 2)).backward()
    scaler.step(optimizer)
    for call in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match=r"Call `update\(\)` first"):
            call(optimizer)
