"""Shaders that users write."""

import pytest

import brazier as bz
from examples import custom_wgsl

SCALE = bz.WgslKernel("""
@group(0) @binding(0) var<storage, read_write> x: array<$number>;
// @binding(7) var<uniform> forgotten: f32;
@group(0) @binding(1) var<storage> y: array<$number>;
@group(0) @binding(2) var<uniform> factor: $number;
@compute @workgroup_size($threads)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < arrayLength(&x)) { x[id.x] = x[id.x] * factor + y[id.x]; }
}
""")


def scale(x, y, factor=2, **template):
    SCALE[2](x, y, factor, **{"number": x.dtype, "threads": 8, **template})


@pytest.mark.parametrize("dtype", [bz.float32, bz.int32])
def test_a_launch_changes_its_target_and_nothing_else(wgpu, dtype):
    x = bz.arange(12, dtype=dtype, device=wgpu)
    before = x + 0
    scale(x, x, -3)
    assert x.tolist() == [-2 * n for n in range(12)]
    assert before.tolist() == list(range(12))


def test_views_and_other_layouts_are_seen_row_major(wgpu):
    base, y = bz.zeros(3, 4, device=wgpu), bz.arange(6.0, device=wgpu).view(2, 3).t() + 1
    y.tolist()
    scale(base[:, 1:3], y)
    assert base.tolist() == [[0, 1, 4, 0], [0, 2, 5, 0], [0, 3, 6, 0]]


def test_the_example_agrees_with_the_built_in_ops(wgpu, capsys):
    custom_wgsl.main(str(wgpu))
    differences = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(differences) == 4
    assert max(differences) < 1e-4


def test_mistakes_are_named(wgpu):
    x = bz.ones(4, device=wgpu)
    with pytest.raises(TypeError, match="finite number, a dtype or an identifier"):
        scale(x, x, threads="8) fn other(")
    with pytest.raises(TypeError, match="the template takes"):
        scale(x, x, unused=1)
    with pytest.raises(bz.DTypeError, match="`y` must be"):
        scale(x, x.int())
    with pytest.raises(TypeError, match="`factor` takes integers"):
        scale(x.int(), x.int(), 0.5)
    with pytest.raises(bz.DeviceError, match="does not run WGSL"):
        scale(x.cpu(), x.cpu())
    with pytest.raises(bz.KernelError, match="could not compile"):
        scale(x, x, threads="unknown")
    with pytest.raises(RuntimeError, match="requires grad"):
        scale(x.clone().requires_grad_(), x)
    assert x.tolist() == [1] * 4
