"""Files in other programs' formats, built here so that no test needs those programs."""

import io
import pickle
import struct
import tarfile
import zipfile

import cbor2
import numpy as np


def literal(value):
    """The opcodes that push a plain value."""
    return pickle.dumps(value, 2)[2:-1]


def named(path):
    module, _, name = path.rpartition(".")
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def tuple_of(*items):
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def called(path, *arguments):
    return named(path) + tuple_of(*arguments) + pickle.REDUCE


def dict_of(**items):
    pairs = b"".join(literal(key) + value for key, value in items.items())
    return pickle.EMPTY_DICT + pickle.MARK + pairs + pickle.SETITEMS


def pickled(opcodes):
    return pickle.PROTO + b"\x02" + opcodes + pickle.STOP


def float_tensor(shape=(2, 3), strides=(3, 1), offset=0, *, length=6, key="0", device="cpu", legacy=False):
    fields = [literal("storage"), named("torch.FloatStorage"), *map(literal, [key, device, length] + [None] * legacy)]
    arguments = map(literal, (offset, shape, strides, False, None))
    return called("torch._utils._rebuild_tensor_v2", tuple_of(*fields) + pickle.BINPERSID, *arguments)


SIX = np.arange(6, dtype="<f4").tobytes()


def torch_zip(opcodes, elements=SIX, compression=zipfile.ZIP_STORED, **more):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in {"data.pkl": pickled(opcodes), "data/0": elements, **more}.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data, compression)
    return file.getvalue()


def torch_legacy(opcodes, length=6):
    preamble = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    return preamble + pickled(opcodes) + pickle.dumps(["0"], 2) + struct.pack("<q", length) + SIX


def torch_tar():
    """{"w": the six numbers as (2, 3)}, in which the storage is object 1 and the tensor object 2."""
    storage = pickled(tuple_of(literal(1), literal("cpu"), named("torch.FloatStorage"))) + struct.pack("<q", 6) + SIX
    tensor = pickled(tuple_of(literal(2), literal(1), named("torch.FloatTensor"))) + struct.pack(
        "<6q", 2, 2, 3, 3, 1, 0
    )
    members = {
        "storages": pickle.dumps(1, 2) + storage + pickle.dumps([], 2),
        "tensors": pickle.dumps(1, 2) + tensor,
        "pickle": pickled(dict_of(w=literal("2") + pickle.BINPERSID)),
    }
    return tar_of(members)


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def burnpack(header, elements=SIX, version=1):
    text = cbor2.dumps(header)
    start = struct.pack("<IHI", 0x4255524E, version, len(text)) + text
    return start + bytes(-len(start) % 256) + elements


def burn_tensor(**fields):
    return {"tensors": {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24], "param_id": 7} | fields}}


#: In each, "w" is [[0, 1, 2], [3, 4, 5]].
SAMPLES = {
    "zip": torch_zip(dict_of(w=float_tensor())),
    "deflated zip": torch_zip(dict_of(w=float_tensor()), compression=zipfile.ZIP_DEFLATED),
    "big-endian zip": torch_zip(dict_of(w=float_tensor()), np.arange(6, dtype=">f4").tobytes(), byteorder="big"),
    "legacy": torch_legacy(dict_of(w=float_tensor(legacy=True))),
    "tar": torch_tar(),
    "burnpack": burnpack(burn_tensor()),
}
