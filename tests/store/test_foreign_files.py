"""PyTorch's and Burn's files, whole and broken, with neither program at hand."""

import contextlib
import io
import pickle
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import brazier as bz
from tests.store.builders import (
    SAMPLES,
    burn_tensor,
    burnpack,
    called,
    dict_of,
    float_tensor,
    literal,
    named,
    torch_legacy,
    torch_zip,
)

W = [[0, 1, 2], [3, 4, 5]]


def load(contents):
    return bz.load(io.BytesIO(contents), "numpy")


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_format_is_known_by_its_bytes(kind, device):
    ((name, tensor),) = bz.load(io.BytesIO(SAMPLES[kind]), device).items()
    assert (name, tensor.dtype, tensor.device, tensor.tolist()) == ("w", bz.float32, bz.device(device), W)


def test_pytorch_is_not_imported(tmp_path):
    (tmp_path / "model.pt").write_bytes(SAMPLES["zip"])
    program = "import sys, brazier; print(brazier.load(sys.argv[1], 'numpy')['w'].shape[1], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.pt"]).split() == [b"3", b"False"]


def test_a_file_from_a_gpu_follows_map_location():
    contents = torch_zip(float_tensor(device="cuda:77"))
    assert bz.load(io.BytesIO(contents), {"cuda:77": "numpy"}).tolist() == W
    with pytest.raises(bz.DeviceError, match='saved from "cuda:77", so pass `map_location`'):
        bz.load(io.BytesIO(contents))


def test_a_pickle_runs_no_code_and_its_other_parts_stay_readable(tmp_path):
    marker = tmp_path / "ran"
    contents = torch_zip(dict_of(model=dict_of(w=float_tensor()), hook=called("os.mkdir", literal(str(marker)))))
    with pytest.raises(bz.CheckpointError, match=r"obj\['hook'\] holds the Python object 'os.mkdir'.*`key`"):
        load(contents)
    (snapshot,) = bz.store.PyTorchStore(contents, key="model").snapshots()
    assert snapshot.read().tolist() == W
    assert not marker.exists()


def test_burns_bools_and_scalars():
    header = {
        "tensors": {
            "old": {"dtype": "Bool", "shape": [2], "data_offsets": [0, 2]},
            "wide": {"dtype": {"Bool": "U32"}, "shape": [2], "data_offsets": [256, 264]},
        },
        "scalars": {"step": {"UInt": 3}, "rate": {"Float": 0.5}, "done": {"Bool": False}},
    }
    loaded = load(burnpack(header, b"\x01".ljust(256, b"\0") + struct.pack("<2I", 0, 256)))
    assert (loaded.pop("old").tolist(), loaded.pop("wide").tolist()) == ([True, False], [False, True])
    assert repr(loaded) == repr({"step": 3, "rate": 0.5, "done": False})


def doubling(times):
    """A tuple that holds another twice, which holds another twice, and so on."""
    return pickle.EMPTY_TUPLE + (pickle.BINPUT + b"\0" + pickle.BINGET + b"\0" + pickle.TUPLE2) * times


BROKEN = {
    "huge storage": (torch_zip(float_tensor(length=1 << 60)), "fewer than the .* elements that it claims"),
    "absent storage": (torch_zip(float_tensor(key="1")), "storage '1' is missing"),
    "huge shape": (torch_zip(float_tensor((1 << 40, 1 << 40))), "impossible shape"),
    "negative size": (torch_zip(float_tensor((-2, 3))), "impossible shape"),
    "negative stride": (torch_zip(float_tensor(strides=(-3, 1))), "has the strides"),
    "negative offset": (torch_zip(float_tensor(offset=-1)), "negative offset"),
    "beyond the storage": (torch_zip(float_tensor(offset=1)), "reaches beyond its 6 stored elements"),
    "endless repetition": (torch_zip(float_tensor((1 << 20, 1 << 20), (0, 0))), "more than 1 GiB"),
    "whole module": (torch_zip(called("torch.nn.modules.linear.Linear")), r"Linear'.*Save a `state_dict\(\)`"),
    "bare function": (torch_zip(named("collections.OrderedDict")), "a class, a function"),
    "torchscript": (torch_zip(literal(1), **{"constants.pkl": b""}), "TorchScript"),
    "bzip2": (torch_zip(literal(1), compression=zipfile.ZIP_BZIP2), "other than deflate"),
    "deep": (torch_zip(pickle.EMPTY_TUPLE + pickle.TUPLE1 * 5000), "nested more than 100"),
    "own element": (torch_zip(b"]q\0h\0a"), "contains itself"),
    "slow key": (torch_zip(pickle.EMPTY_DICT + doubling(80) + literal(1) + pickle.SETITEM), "a key has more than"),
    "huge string": (torch_legacy(pickle.BINBYTES8 + struct.pack("<Q", 1 << 60)), "truncated or invalid"),
    "huge legacy storage": (torch_legacy(float_tensor(legacy=True), length=1 << 60), "truncated at"),
    "newer burnpack": (burnpack(burn_tensor(), version=2), "Burnpack version 2.*Upgrade"),
    "huge burnpack header": (b"NRUB\x01\x00\xff\xff\xff\xff", "header takes 4,294,967,295 bytes"),
    "no burnpack tensors": (burnpack([]), "lists no tensors"),
    "huge burnpack shape": (burnpack(burn_tensor(shape=[1 << 40, 1 << 40])), "impossible shape"),
    "wrong burnpack shape": (burnpack(burn_tensor(shape=[5])), "24 bytes, which does not fit"),
    "huge burnpack offset": (burnpack(burn_tensor(data_offsets=[0, 1 << 60])), "truncated at"),
    "quantized burnpack": (burnpack(burn_tensor(dtype={"QFloat": {}})), "Burn's quantized elements"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_named_with_its_cause(case, tmp_path):
    contents, cause = BROKEN[case]
    (tmp_path / "model.bin").write_bytes(contents)
    with pytest.raises(bz.CheckpointError, match=rf'load: cannot read ".*model\.bin": .*{cause}'):
        bz.load(tmp_path / "model.bin", "numpy")


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_cut_file_is_refused(kind):
    whole = SAMPLES[kind]
    # A tar archive ends in padding, which nothing needs.
    end = len(whole.rstrip(b"\0")) if kind == "tar" else len(whole)
    for length in range(end - 1, 0, -1 - end // 100):
        with pytest.raises(bz.CheckpointError, match="truncated"):
            load(whole[:length])


@pytest.mark.filterwarnings("ignore:invalid .*escape sequence")  # From `pickletools`, about a changed name.
@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.soak)])
@pytest.mark.parametrize("kind", SAMPLES)
def test_changed_bytes_raise_no_other_error(kind, count, rng):
    whole = np.frombuffer(SAMPLES[kind], np.uint8)
    places = np.flatnonzero(whole) if kind == "tar" else np.arange(len(whole))
    loaded = 0
    for _ in range(count):
        changed = whole.copy()
        changed[rng.choice(places, 2)] = rng.integers(256, size=2)
        with contextlib.suppress(bz.CheckpointError):
            load(changed.tobytes())
            loaded += 1
    assert loaded < count


def test_a_file_that_shrinks_while_it_is_open(tmp_path):
    path = tmp_path / "model.bpk"
    path.write_bytes(SAMPLES["burnpack"])
    (snapshot,) = bz.store.Store(path).snapshots()
    try:
        path.write_bytes(b"")
    except OSError:
        pytest.skip("this system does not let a mapped file shrink")
    with pytest.raises(bz.CheckpointError, match=r"model\.bpk.*truncated while it was open"):
        snapshot.read()
