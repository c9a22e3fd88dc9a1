import brazier as bz
from brazier.testing import assert_close
from examples.custom_kernel import LinearRelu


def test_the_fused_layer_and_its_gradients_match_the_built_in_ops(jit_device):
    inputs = [bz.randn(shape, device=jit_device, requires_grad=True) for shape in ((37, 21), (21, 19), (19,))]
    x, weight, bias = inputs
    ours, builtin = (
        [out, *bz.autograd.grad(out.square().mean(), inputs)]
        for out in (LinearRelu.apply(x, weight, bias), (x @ weight + bias).relu())
    )
    assert_close(ours, builtin, rtol=1e-4, atol=1e-5)
