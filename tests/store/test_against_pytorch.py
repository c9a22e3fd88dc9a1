"""What `torch.save` wrote loads as `torch.load` gives it."""

import io
from collections import Counter, OrderedDict

import numpy as np
import pytest

import brazier as bz
from brazier._core.dtypes import BY_NAME


@pytest.fixture(params=["zip", "legacy"])
def through_file(request, torch):
    def run(obj, **options):
        file = io.BytesIO()
        torch.save(obj, file, _use_new_zipfile_serialization=request.param == "zip", **options)
        return bz.load(io.BytesIO(file.getvalue()), "numpy")

    return run


def assert_same(ours, theirs, torch):
    if isinstance(theirs, torch.Tensor):
        assert (f"torch.{ours.dtype.name}", ours.shape) == (str(theirs.dtype), theirs.shape)
        assert ours.requires_grad == theirs.requires_grad
        assert isinstance(ours, bz.nn.Parameter) == isinstance(theirs, torch.nn.Parameter)
        assert repr(ours.tolist()) == repr(theirs.tolist())
    elif isinstance(theirs, dict):
        assert type(ours) is type(theirs)
        assert_same(list(ours.items()), list(theirs.items()), torch)
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, torch)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("name", sorted({dtype.name for dtype in BY_NAME.values()}))
def test_every_dtype(name, through_file, torch):
    x = (torch.arange(6).view(2, 3) * 1.5).to(getattr(torch, name))
    tensors = [x, x[1, 2].clone(), x[:0].clone()]
    assert_same(through_file(tensors), tensors, torch)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_training_checkpoint(protocol, through_file, torch):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
    model(torch.randn(5, 3)).square().sum().backward()
    optimizer.step()
    state = {
        "states": [each.state_dict() for each in (model, optimizer, scheduler)],
        "parameters": list(model.parameters()),
        "random": torch.get_rng_state(),
        "plain": (None, True, 2**70, -0.5, 1j, "h\xe9", b"\xff", b"", bytearray(b"a"), {1}, frozenset([2])),
        (1, "key"): [OrderedDict(a=Counter("aab"))],
    }
    assert_same(through_file(state, pickle_protocol=protocol), state, torch)


def test_training_continues_from_pytorchs_state(through_file, torch):
    def start(library):
        model = library.nn.Linear(3, 2)
        return model, library.optim.AdamW(model.parameters(), lr=0.1)

    def step(library, model, optimizer):
        optimizer.zero_grad()
        model(library.arange(6.0).view(2, 3)).square().mean().backward()
        optimizer.step()
        return model.weight.tolist()

    theirs, ours = start(torch), start(bz)
    step(torch, *theirs)
    for each, state in zip(ours, through_file([each.state_dict() for each in theirs]), strict=True):
        each.load_state_dict(state)
    np.testing.assert_allclose(step(bz, *ours), step(torch, *theirs), rtol=1e-4, atol=1e-6)


def test_sizes_dtypes_devices_and_numpy_scalars(through_file, torch):
    loaded = through_file([torch.Size([2, 3]), torch.bfloat16, torch.device("cuda:1"), np.float32(0.5), np.int64(3)])
    assert repr(loaded) == repr([bz.Size((2, 3)), bz.bfloat16, bz.device("cuda:1"), 0.5, 3])


def test_lazy_conjugates_and_python_attributes(through_file, torch):
    z, tagged, parameter = torch.tensor([1 + 2j]), torch.ones(2), torch.nn.Parameter(torch.ones(2))
    tagged.note = parameter.note = "dropped"
    tensors = [z, z.conj(), z.conj().imag.clone(), torch.ones(2)._neg_view(), tagged, parameter]
    assert_same(through_file(tensors), tensors, torch)


def test_views_of_one_storage_stay_views(through_file, torch):
    base = torch.arange(60.0)
    cube = base.view(3, 4, 5)
    views = [base, base[7:31:3], cube.permute(2, 0, 1), cube[1:, ::2, 1:4], cube[2, 3, 4], cube[:, :1].expand(3, 2, 5)]
    loaded = through_file(views)
    assert_same(loaded, views, torch)
    for each in (loaded, views):
        each[0].mul_(2)
        each[3].add_(1)
    assert_same(loaded, views, torch)


def test_any_strides_give_the_right_elements(through_file, torch, rng):
    base = torch.arange(200.0)
    views = [
        base.as_strided(rng.integers(5, size=rank).tolist(), rng.integers(14, size=rank).tolist(), rng.integers(30))
        for rank in rng.integers(4, size=300)
    ]
    assert_same(through_file(views), views, torch)


def test_tensors_that_brazier_lacks_are_named(through_file, torch):
    lacking = {"a sparse tensor": torch.eye(2).to_sparse(), "a meta tensor": torch.ones(1, device="meta")}
    for words, tensor in (lacking | {"float8_e5m2": torch.ones(1).to(torch.float8_e5m2)}).items():
        with pytest.raises(bz.CheckpointError, match=rf"obj\['x'\] holds .*{words}"):
            through_file({"x": tensor})


def test_pytorch_s_version_loads_as_text(through_file, torch):
    assert through_file({"version": torch.__version__}) == {"version": str(torch.__version__)}
