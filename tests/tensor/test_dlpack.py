"""DLPack in and out, with NumPy and PyTorch on the other side."""

import weakref

import numpy as np
import pytest

import brazier as bz
from brazier._core.dtypes import BY_NAME
from brazier._runtime import dlpack
from brazier._tensor import exchange

LAYOUTS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.swapaxes(0, 2).swapaxes(0, 1),
    "sliced": lambda x: x[1:, ::2, 1:4],
    "column": lambda x: x[:, 1, 2],
    "ones": lambda x: x[1:2, :, None],
    "scalar": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def grid(dtype="float32"):
    return (np.arange(60).reshape(3, 4, 5) % 7).astype(dtype)


@pytest.fixture
def peer(torch, device):
    """PyTorch's name for the same memory."""
    if device.startswith("cuda") and not torch.cuda.is_available():
        pytest.skip("this PyTorch is built without CUDA")
    return device if device.startswith("cuda") else "cpu"


@pytest.mark.parametrize("name", [name for name, dtype in BY_NAME.items() if not dtype.is_complex])
def test_every_dtype_both_ways(name, torch, device, peer):
    theirs = torch.from_numpy(grid()).to(getattr(torch, name))
    exported = torch.from_dlpack(bz.tensor(grid(), dtype=BY_NAME[name], device=device))
    assert (exported.dtype, str(exported.device), exported.tolist()) == (theirs.dtype, peer, theirs.tolist())
    imported = bz.from_dlpack(theirs.to(peer))
    assert (imported.dtype, str(imported.device), imported.tolist()) == (BY_NAME[name], peer, theirs.tolist())


@pytest.mark.parametrize(
    "layout", [*LAYOUTS.values(), lambda x: x[0, :, :1].expand(2, 4, 3)], ids=[*LAYOUTS, "expanded"]
)
def test_strided_input_from_pytorch(layout, torch, device, peer):
    theirs = layout(torch.from_numpy(grid()).to(peer))
    ours = bz.from_dlpack(theirs, device=device)
    assert (str(ours.device), ours.is_contiguous()) == (device, True)
    np.testing.assert_array_equal(ours.numpy(), theirs.cpu().numpy(), strict=True)


@pytest.mark.parametrize(
    "layout",
    [*LAYOUTS.values(), lambda x: x[::-1, 1:, ::-2], lambda x: np.broadcast_to(x[0, 0], (2, 5))],
    ids=[*LAYOUTS, "reversed", "read-only"],
)
def test_strided_input_from_numpy(layout, device):
    theirs = layout(grid("int16"))
    np.testing.assert_array_equal(bz.from_dlpack(theirs, device=device).numpy(), theirs, strict=True)

    # A GPU copies the stretch that the elements lie in, and picks them from it. Every device can do the same.
    memory = dlpack.unpack(theirs.__dlpack__(max_version=(1, 0)))
    lowest, count = exchange._reach(memory)
    stretch = dlpack.host_array(memory._replace(address=memory.address + 2 * lowest, shape=(count,), strides=(1,)))
    picked = exchange._picked(bz.tensor(stretch, device=device), memory)
    np.testing.assert_array_equal(picked.numpy(), theirs, strict=True)


@pytest.mark.parametrize(
    "compute",
    [lambda x: x.permute(2, 0, 1), lambda x: x.mT * 2, lambda x: x[1:, ::2], lambda x: x.sum(), lambda x: x[:0]],
    ids=["view", "pending", "sliced", "scalar", "empty"],
)
def test_exports_are_row_major(compute, torch, device, peer):
    ours, expected = compute(bz.tensor(grid(), device=device)), compute(torch.from_numpy(grid())).numpy()
    theirs = torch.from_dlpack(ours)
    assert theirs.is_contiguous()
    np.testing.assert_array_equal(theirs.cpu().numpy(), expected, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(ours, device="cpu"), expected, strict=True)


def test_no_memory_is_shared(torch, device, peer):
    ours = bz.ones(1000, device=device) * 2
    theirs = torch.from_dlpack(ours)
    back = bz.from_dlpack(theirs)
    theirs += 1
    assert ours.add_(10).tolist() == [12] * 1000
    del ours
    assert (bz.ones(1000, device=device) * 7).tolist() == [7] * 1000
    assert (theirs.tolist(), back.tolist()) == ([3] * 1000, [2] * 1000)


def test_capsules_and_older_producers(device):
    ours = bz.tensor(grid(), device=device)

    class Older:
        __dlpack_device__ = ours.__dlpack_device__

        def __dlpack__(self, stream=None):
            return ours.__dlpack__(stream=stream)

    unversioned, versioned = ours.__dlpack__(max_version=(0, 8)), ours.__dlpack__(max_version=(1, 3), stream=-1)
    assert '"dltensor"' in repr(unversioned)
    assert '"dltensor_versioned"' in repr(versioned)
    for source in (Older(), unversioned, versioned, ours):
        assert bz.from_dlpack(source).tolist() == ours.tolist()
    assert bz.from_dlpack(ours).device is ours.device


@pytest.mark.parametrize("is_consumed", [False, True])
@pytest.mark.parametrize("versioned", [False, True])
def test_exported_memory_lives_as_long_as_it_is_held(is_consumed, versioned, torch):
    owner = grid()
    alive = weakref.ref(owner)
    holder = dlpack.pack(dlpack.unpack(owner.__dlpack__()), versioned=versioned)
    del owner
    if is_consumed:
        holder = torch.from_dlpack(holder)[1]
    assert alive() is not None
    del holder
    assert alive() is None


def test_the_producer_gets_its_memory_back():
    theirs = grid()
    alive, ours = weakref.ref(theirs), bz.from_dlpack(theirs)
    del theirs
    assert alive() is None
    assert ours.tolist() == grid().tolist()


def test_a_capsule_can_be_dropped_by_an_exception():
    with pytest.raises(ZeroDivisionError):
        print(bz.ones(3).__dlpack__(), 1 / 0)


def test_what_cannot_be_done_is_refused(device):
    x = bz.ones(3, device=device)
    with pytest.raises(BufferError, match="copy=False"):
        x.__dlpack__(copy=False)
    with pytest.raises(BufferError, match="copy=False"):
        bz.from_dlpack(grid(), copy=False)
    with pytest.raises(BufferError, match="detach"):
        x.clone().requires_grad_().__dlpack__()
    with pytest.raises(BufferError, match=r"device \(4, 0\)"):
        x.__dlpack__(dl_device=(4, 0))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)
    with pytest.raises(BufferError, match=r"cannot export brazier.complex64"):
        (x * 1j).__dlpack__()
    with pytest.raises(BufferError, match="no tensor dtype"):
        bz.from_dlpack(grid("complex64"))
    with pytest.raises(TypeError, match="__dlpack__"):
        bz.from_dlpack([1, 2])


def test_a_bad_index_is_not_exported(device):
    with pytest.raises(IndexError):
        bz.ones(3, device=device)[bz.arange(3, device=device) + 1].__dlpack__()
