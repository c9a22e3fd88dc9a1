"""Feeds damaged files to `load`, in a process whose memory and processor time are capped.

python -m tests.soak.fuzzing KIND FIRST END

Bytes are changed in the structure that a reader parses, and a container's checksums and lengths are then made right,
so that the damage gets past them.
"""

import copy
import io
import itertools
import json
import math
import pickle
import pickletools
import random
import resource
import signal
import struct
import sys
import tarfile
import traceback
import warnings
from collections import Counter, OrderedDict

import psutil

import brazier as bz
from tests.store import builders
from tests.store.builders import called, dict_of, float_tensor, literal, named, tuple_of

MORE_BYTES, PROCESSOR_SECONDS = 512 << 20, 10
NUMBERS = [-1, 0, 1, 2, 3, 7, 255, 1 << 20, 1 << 31, 1 << 40, (1 << 63) - 1, 1 << 64, -(1 << 63), 10**30]
ODD = [*NUMBERS, None, True, 0.5, math.inf, math.nan, "", "w", "\ud800", "\0", "numpy", "F64", [], [[]], [-1], {}]


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 2, 4, 8, 30])
        source = rng.randrange(len(data) + 1)
        choices = [rng.randbytes(length), b"\xff" * length, bytes(length), data[source : source + length], b""]
        data[start : start + length * (rng.random() < 0.8)] = rng.choice(choices)
    return bytes(data)


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(tree[key])


def damaged_tree(tree, rng, odd=ODD):
    """With an item dropped, made odd, or replaced by another part of the tree."""
    tree = copy.deepcopy(tree)
    places = list(_places(tree))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if (dice := rng.random()) < 0.15:
        del holder[key]
    elif dice < 0.4:
        holder[key] = copy.deepcopy(other[other_key])
    else:
        holder[key] = rng.choice(NUMBERS if type(holder[key]) is int and dice < 0.8 else odd)
    return tree


def damaged_pickle(opcodes, rng):
    """With whole instructions dropped, repeated or replaced, so that most of it still parses."""
    if rng.random() < 0.2:
        return damaged_bytes(opcodes, rng)
    starts = [position for _, _, position in pickletools.genops(opcodes + pickle.STOP)]
    pieces = [opcodes[start:end] for start, end in itertools.pairwise(starts)]
    for _ in range(rng.randint(1, 2)):
        place = rng.randrange(len(pieces))
        bare = rng.choice([op for op in pickletools.opcodes if op.arg is None]).code.encode("latin-1")
        odd = literal(rng.choice(ODD))
        pieces[place] = rng.choice([b"", pieces[place] * 2, rng.choice(pieces), odd, odd, odd, pieces[place] + bare])
    return b"".join(pieces)


def _pytorch_objects(legacy):
    tensor = float_tensor(legacy=legacy)
    return dict_of(
        w=tensor,
        parameter=called("torch._utils._rebuild_parameter", tensor, literal(True), called("collections.OrderedDict")),
        size=called("torch.Size", literal((2, 3))),
        device=called("torch.device", literal("cpu")),
        dtype=named("torch.float16"),
        plain=tuple_of(literal(OrderedDict(a=[1, 2.5, None])), literal({1}), literal(b"\xff"), literal(1j)),
    )


def _own_file():
    weight = bz.nn.Parameter(bz.ones(2, 32))
    saved = {
        "tensors": [
            weight,
            weight,
            weight.detach()[0].bfloat16(),
            bz.tensor([1j], dtype=bz.complex128),
            bz.tensor(True),
        ],
        "quantized": weight.detach().quantize(bz.quantization.QuantScheme("int4")),
        3: (OrderedDict(a=None), {1}, b"\xff", 1j, -math.inf, weight.shape, bz.int8, bz.device("cpu"), Counter("aa")),
    }
    bz.save(saved, file := io.BytesIO())
    (length,) = struct.unpack_from("<Q", file.getvalue())
    return json.loads(file.getvalue()[8 : 8 + length]), file.getvalue()[8 + length :]


def own_files(is_metadata):
    header, elements = _own_file()
    structure = json.loads(header["__metadata__"]["brazier"])

    def make(rng):
        if is_metadata:
            changed = header | {"__metadata__": {"brazier": json.dumps(damaged_tree(structure, rng))}}
        else:
            changed = damaged_tree(header, rng)
        text = json.dumps(changed).encode()
        return struct.pack("<Q", len(text)) + text + elements

    return make


def burnpack(rng):
    header = builders.burn_tensor() | {"metadata": {"producer": "burn"}, "scalars": {"step": {"UInt": 3}}}
    header["tensors"]["flags"] = {"dtype": {"Bool": "U32"}, "shape": [1], "data_offsets": [0, 4]}
    odd = [item for item in ODD if item != "\ud800"] + [b"", {1: 2}, {"QFloat": 1}, {"Bool": []}, {"Int": 0.5}]
    return builders.burnpack(damaged_tree(header, rng, odd))


def tar(rng):
    with tarfile.open(fileobj=io.BytesIO(builders.SAMPLES["tar"])) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    name = rng.choice(list(members))
    return builders.tar_of(members | {name: damaged_bytes(members[name], rng)})


#: Each gives a function from a random generator to a file's bytes.
KINDS = {
    "zip": lambda: lambda rng: builders.torch_zip(damaged_pickle(_pytorch_objects(legacy=False), rng)),
    "legacy": lambda: lambda rng: builders.torch_legacy(damaged_pickle(_pytorch_objects(legacy=True), rng)),
    "tar": lambda: tar,
    "burnpack": lambda: burnpack,
    "header": lambda: own_files(is_metadata=False),
    "metadata": lambda: own_files(is_metadata=True),
    "containers": lambda: lambda rng: damaged_bytes(rng.choice(list(builders.SAMPLES.values())).rstrip(b"\0"), rng),
}


def outcome(contents):
    """A timer's signal has no handler, so it ends the process even inside native code."""
    signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
    try:
        repr(bz.load(io.BytesIO(contents), "numpy"))
    except bz.CheckpointError:
        return "refused"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} at {place.filename}:{place.lineno}"
    return "loaded"


def main(kind, first, end):
    """Prints each seed before it is tried, so that the last line names one that kills the process."""
    bz.set_default_device("numpy")
    warnings.simplefilter("ignore")
    make, most = KINDS[kind](), psutil.Process().memory_info().vms + MORE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    for seed in range(first, end):
        print(seed, end=" ", flush=True)
        print(outcome(make(random.Random(seed))))
    signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
