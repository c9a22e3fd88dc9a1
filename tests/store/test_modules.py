"""`brazier.store`: weights out of modules and into them."""

import io
import struct

import cbor2
import numpy as np
import pytest
import safetensors.numpy

import brazier as bz
from brazier import nn, store
from brazier._core.dtypes import BY_NAME
from brazier.store import TensorSnapshot
from tests.store.builders import SAMPLES, burnpack


def network():
    return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.PReLU(), nn.LayerNorm(3))


def shuffled():
    """A network in which no tensor has its initial value."""
    model = network()
    for tensor in model.state_dict().values():
        tensor.copy_(bz.rand(tensor.shape) * 9 + 2)
    return model


def values(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def snapshots(**arrays):
    return [TensorSnapshot.of(name, bz.tensor(array)) for name, array in arrays.items()]


def unreadable(name, shape):
    return TensorSnapshot(name, shape, bz.float32, lambda: pytest.fail(f"{name} was read"))


@pytest.mark.parametrize("suffix", [".safetensors", ".bpk"])
def test_a_module_comes_back_in_its_own_parameters(suffix, device, tmp_path):
    source, target, path = shuffled().to(device), network().to(device), tmp_path / f"model{suffix}"
    weight = target[0].weight
    store.save_module(source, path, metadata={"epoch": "3"})
    result = store.load_module(target, path)
    assert result == store.LoadResult(applied=list(source.state_dict()))
    assert values(target) == values(source)
    assert (target[0].weight is weight, weight.device, weight.requires_grad) == (True, bz.device(device), True)
    assert store.Store(path).metadata["epoch"] == "3"
    target[0](bz.ones(1, 2, device=device)).sum().backward()
    assert weight.grad.tolist() == [[1, 1]] * 3


def test_stores_in_memory():
    file, source, target = io.BytesIO(), shuffled(), network()
    store.save_module(source, store.SafetensorsStore(file))
    assert safetensors.numpy.load(file.getvalue()).keys() == source.state_dict().keys()
    store.load_module(target, file.getvalue())
    assert values(target) == values(source)


def test_a_key_picks_one_part_of_a_checkpoint(tmp_path):
    source, target = shuffled(), network()
    bz.save({"model": source.state_dict(), "step": 3}, tmp_path / "run")
    assert store.Store(tmp_path / "run").snapshots()[0].name == "model.0.weight"
    store.load_module(target, store.Store(tmp_path / "run", key="model"))
    assert values(target) == values(source)
    with pytest.raises(bz.CheckpointError, match=r"no top-level key 'net'.*\['model', 'step'\]"):
        store.Store(tmp_path / "run", key="net").snapshots()


def test_the_report_sorts_every_name_and_only_what_fits_is_read():
    model = nn.ParameterDict({name: nn.Parameter(bz.zeros(2)) for name in ("good", "absent", "long", "left")})
    model.register_buffer("count", bz.tensor(0))
    offered = [unreadable("long", (3,)), unreadable("left", (2,)), unreadable("extra", ()), unreadable("count", ())]
    result = store.apply(model, offered + snapshots(good=[1.0, 2.0]), filter=lambda name: name != "left")
    assert (result.applied, result.skipped, result.missing, result.unused) == (
        ["good"],
        ["left"],
        ["absent"],
        ["extra"],
    )
    assert result.errors == {
        "long": "it is (3,), but the module's is (2,)",
        "count": "it is float32, which the module's int64 cannot hold",
    }
    assert model["good"].tolist() == [1, 2]


def test_a_partial_load_must_be_asked_for(tmp_path):
    store.SafetensorsStore(tmp_path / "part").write(snapshots(weight=[[5.0]], other=[1.0]))
    model, wider = nn.Linear(1, 1), nn.Linear(2, 1)
    before = values(model)
    with pytest.raises(
        bz.CheckpointError, match=r'part" does not fit Linear.*\nmissing: bias\nunused: other\n.*strict'
    ):
        store.load_module(model, tmp_path / "part")
    assert values(model) == before
    store.load_module(model, tmp_path / "part", strict=False)
    assert values(model) == before | {"weight": [[5]]}
    with pytest.raises(bz.CheckpointError, match=r"errors: weight \(it is \(1, 1\), but the module's is \(1, 2\)\)"):
        store.load_module(wider, tmp_path / "part", strict=False)


def test_tied_weights_need_one_name_and_stay_tied():
    model = nn.Sequential(nn.Embedding(2, 1), nn.Linear(1, 2, bias=False))
    model[1].weight = model[0].weight
    result = store.apply(model, snapshots(**{"0.weight": [[1.0], [2.0]]}))
    assert (result.applied, result.missing) == (["0.weight", "1.weight"], [])
    assert model[1].weight is model[0].weight
    assert model[1].weight.tolist() == [[1], [2]]


def test_a_load_reaches_views_and_their_bases():
    model, base = nn.Linear(2, 1, bias=False), bz.zeros(4)
    model.register_buffer("middle", base[1:3])
    row = model.weight.detach()[0]
    store.apply(model, snapshots(weight=[[1.0, 2.0]], middle=[3.0, 4.0]))
    assert (row.tolist(), base.tolist()) == ([1, 2], [0, 3, 4, 0])


def test_results_recorded_before_a_load_use_the_old_weights(device):
    model = nn.Linear(1, 1, bias=False, device=device)
    nn.init.constant_(model.weight, 2)
    doubled, (kept,) = model(bz.ones(1, device=device)), store.collect(model)
    store.apply(model, snapshots(weight=[[7.0]]))
    assert (doubled.item(), kept.read().item(), model.weight.item()) == (2, 2, 7)


def test_a_stopped_load_never_leaves_wrong_numbers(jit_device):
    def interrupt():
        raise KeyboardInterrupt

    model = nn.Linear(1, 1, bias=False, device=jit_device)
    with pytest.raises(KeyboardInterrupt):
        store.apply(model, [TensorSnapshot("weight", (1, 1), bz.float32, interrupt)])
    with pytest.raises(RuntimeError, match="'weight' has no value, because loading it was stopped"):
        model.weight.item()
    store.apply(model, snapshots(weight=[[7.0]]))
    assert model.weight.item() == 7


def test_weights_that_are_loaded_are_never_drawn(jit_device, tmp_path):
    store.save_module(source := shuffled(), tmp_path / "model")
    expected = values(source)
    bz.synchronize()
    launched = bz.stats()["launched"]
    bz.set_default_device(jit_device)
    try:
        model = network()
    finally:
        bz.set_default_device(None)
    store.load_module(model, tmp_path / "model")
    bz.synchronize()
    assert bz.stats()["launched"] == launched
    assert values(model) == expected


def test_skip_init_leaves_the_random_state_alone(tmp_path):
    store.save_module(source := shuffled(), tmp_path / "model")
    state = bz.get_rng_state().tolist()
    store.load_module(model := nn.utils.skip_init(network), tmp_path / "model")
    assert (values(model), bz.get_rng_state().tolist()) == (values(source), state)


def test_path_filter():
    def accepted(*patterns, **options):
        return list(filter(store.PathFilter(*patterns, **options), ["a.weight", "a.bias", "b.weight"]))

    assert accepted() == ["a.weight", "a.bias", "b.weight"]
    assert accepted(r"^a\.", exclude="bias") == ["a.weight"]
    assert accepted("bias", paths=["b.weight", "a"]) == ["a.bias", "b.weight"]
    assert accepted(predicate=lambda name: len(name) == 6) == ["a.bias"]
    assert accepted(paths=[]) == []


def test_renaming_on_the_way_out_and_in():
    source, target = shuffled(), network()
    outward = store.KeyRemapper([(r"^(\d)", r"layer\1"), ("^layer", "net.layer")])
    taken = store.collect(source, filter=store.PathFilter("^0"), remap=outward)
    assert [snapshot.name for snapshot in taken] == ["net.layer0.weight", "net.layer0.bias"]
    result = store.apply(target, taken, remap=store.KeyRemapper({r"net\.layer": ""}), filter=store.PathFilter("^0"))
    assert (result.missing, values(target[0])) == ([], values(source[0]))
    with pytest.raises(ValueError, match="two tensors have the name 'x'"):
        store.collect(source, remap=store.KeyRemapper({".+": "x"}))


def test_renumber_indices():
    names = {"fc.0.w": "fc.0.w", "fc.10.w": "fc.2.w", "fc.2.in.3.w": "fc.1.in.0.w", "b.4.w": "b.0.w", "w2": "w2"}
    renumbered = store.renumber_indices(unreadable(name, ()) for name in names)
    assert [snapshot.name for snapshot in renumbered] == list(names.values())


def test_half_precision_spares_batch_norm_and_loads_back():
    def halved(**options):
        taken = store.collect(shuffled(), adapter=store.HalfPrecisionAdapter(**options))
        return [snapshot.name for snapshot in taken if snapshot.dtype is bz.float16]

    assert halved() == ["0.weight", "0.bias", "2.weight", "3.weight", "3.bias"]
    others = [nn.Linear, nn.PReLU, nn.LayerNorm]
    assert halved(include=[nn.BatchNorm1d], exclude=others) == ["1.weight", "1.bias", "1.running_mean"]
    source, target = shuffled(), network()
    store.apply(target, store.collect(source, adapter=store.HalfPrecisionAdapter()))
    assert (target[0].weight.dtype, target[0].weight.tolist()) == (bz.float32, source[0].weight.half().tolist())


def test_a_chain_runs_in_order_and_may_drop_tensors():
    class NoBiases(store.Adapter):
        def adapt(self, snapshot):
            return None if snapshot.name.endswith("bias") else snapshot

    chain = store.ChainAdapter(NoBiases(), store.FloatCastAdapter(bz.bfloat16))
    taken = store.collect(nn.BatchNorm1d(2), adapter=chain)
    assert [snapshot.tensor().dtype for snapshot in taken] == [bz.bfloat16] * 3 + [bz.int64]
    result = store.apply(nn.Linear(1, 1), store.collect(nn.Linear(1, 1)), adapter=chain)
    assert result == store.LoadResult(applied=["weight"], skipped=["bias"])


def test_a_linear_layer_from_burn_computes_what_it_does_there():
    described = {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}
    model = nn.ModuleDict({"fc": nn.Linear(2, 3, bias=False)})
    store.load_module(model, burnpack({"tensors": {"fc.weight": described}}), adapter=store.FromBurnAdapter())
    assert model["fc"](bz.tensor([1.0, 10.0])).tolist() == [30, 41, 52]


def test_a_file_for_burn_has_its_names_layouts_and_alignment(tmp_path):
    source, target = shuffled(), network()
    source.register_buffer("scale", bz.tensor(2.0))
    target.register_buffer("scale", bz.tensor(0.0))
    store.save_module(source, tmp_path / "model.bpk", adapter=store.ToBurnAdapter())
    contents = (tmp_path / "model.bpk").read_bytes()
    magic, version, size = struct.unpack_from("<IHI", contents)
    described = cbor2.loads(contents[10 : 10 + size])["tensors"]
    assert (magic, version) == (0x4255524E, 1)
    vectors = ["0.bias", "1.gamma", "1.beta", "1.running_mean", "1.running_var", "3.gamma", "3.beta"]
    shapes = {"scale": [1], "0.weight": [2, 3], "2.alpha": [1]} | {name: [3] for name in vectors}
    assert {name: fields["shape"] for name, fields in described.items()} == shapes
    assert {fields["data_offsets"][0] % 256 for fields in described.values()} == {0}
    start = -(-(10 + size) // 256) * 256 + described["0.weight"]["data_offsets"][0]
    assert contents[start : start + 24] == source[0].weight.T.detach().numpy().tobytes()

    store.load_module(target, tmp_path / "model.bpk", adapter=store.FromBurnAdapter())
    assert values(target) == values(source) | {"1.num_batches_tracked": 0}


@pytest.mark.parametrize("kind", [store.BurnpackStore, store.SafetensorsStore])
def test_every_real_dtype_and_odd_shapes_are_written(kind, tmp_path):
    tensors = {name: bz.arange(6).view(2, 3).to(dtype) for name, dtype in BY_NAME.items() if not dtype.is_complex}
    tensors |= {"scalar": bz.tensor(1.5), "empty": bz.ones(0, 2)}
    kind(tmp_path / "all").write(TensorSnapshot.of(*pair) for pair in tensors.items())
    loaded = bz.load(tmp_path / "all")
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy(), strict=True)


@pytest.mark.parametrize("kind", [store.BurnpackStore, store.SafetensorsStore])
def test_a_write_that_fails_leaves_the_old_file(kind, tmp_path):
    file = kind(tmp_path / "model")
    file.write(snapshots(old=[1.0]))
    with pytest.raises(bz.ShapeError, match=r"'liar' promised \(2,\), but gave \(3,\)"):
        file.write([*file.snapshots(), TensorSnapshot("liar", (2,), bz.float32, lambda: np.zeros(3, np.float32))])
    assert [(snapshot.name, snapshot.read().item()) for snapshot in file.snapshots()] == [("old", 1)]
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]


def test_mistakes(tmp_path):
    with pytest.raises(bz.CheckpointError, match="its format is PyTorch zip, not Burnpack"):
        store.BurnpackStore(SAMPLES["zip"]).snapshots()
    with pytest.raises(NotImplementedError, match="PyTorchStore only reads"):
        store.save_module(network(), store.PyTorchStore(tmp_path / "model.pt"))
    with pytest.raises(NotImplementedError, match="complex64, which Burnpack lacks"):
        store.BurnpackStore(tmp_path / "model.bpk").write(snapshots(z=[1j]))
    with pytest.raises(TypeError, match="metadata must be strings"):
        store.save_module(network(), tmp_path / "model", metadata={"epoch": 3})
    with pytest.raises(TypeError, match="bytes cannot be written to"):
        store.save_module(network(), store.SafetensorsStore(b""))
    with pytest.raises(TypeError, match="expected a module, not OrderedDict"):
        store.collect(network().state_dict())
    with pytest.raises(TypeError, match="expected snapshots, not str"):
        store.apply(network(), network().state_dict())
    with pytest.raises(bz.DTypeError, match="expected a floating-point dtype"):
        store.FloatCastAdapter(bz.int8)


def test_state_that_a_store_would_miss_is_refused():
    class Counting(nn.Linear):
        def get_extra_state(self):
            return 1

    class Packing(nn.Linear):
        def _save_to_state_dict(self, destination, prefix, keep_vars):
            destination[prefix + "packed"] = self.weight.flatten()

    hooked = nn.Linear(1, 1)
    hooked.register_state_dict_post_hook(lambda module, state, prefix, metadata: state.clear())
    for module in (Counting(1, 1), Packing(1, 1), hooked):
        with pytest.raises(NotImplementedError, match="Use `state_dict` with"):
            store.collect(nn.Sequential(module))
