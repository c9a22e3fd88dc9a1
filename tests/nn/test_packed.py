"""Padding and packing sequences of different lengths."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn.utils import rnn
from tests.nn.arrays import ARRAYS
from tests.nn.twins import Names, assert_all_close, assert_close, leaves, on_devices, weighted_total

RAGGED = "[sequence[:2, 0], sequence[:, 1], sequence[:4, 2]]"
PACKED = f"rnn.pack_sequence({RAGGED}, enforce_sorted=False)"

CALLS = [
    f"rnn.pad_sequence({RAGGED})",
    f"rnn.pad_sequence({RAGGED}, True, -1.0, 'left')",
    "rnn.unpad_sequence(sequence.clone(), t.tensor([5, 1, 3]))",
    "rnn.unpad_sequence(short, t.tensor([1, 3]), batch_first=True)",
    "rnn.pack_padded_sequence(sequence, [4, 4, 1])",
    "rnn.pack_padded_sequence(short, t.tensor([1, 3]), batch_first=True, enforce_sorted=False)",
    PACKED,
    f"rnn.pad_packed_sequence({PACKED})",
    f"rnn.pad_packed_sequence({PACKED}, True, 9.0, total_length=7)",
    "rnn.pad_packed_sequence(rnn.PackedSequence(x, t.tensor([2, 1])))",
    f"rnn.unpack_sequence({PACKED})",
]


def run(framework, call):
    names = Names(framework, ARRAYS)
    names["rnn"] = framework.nn.utils.rnn
    results = leaves(eval(call, {}, names))
    weighted_total(framework, results).backward()
    return results, names.grads()


@pytest.mark.parametrize(("call", "device"), on_devices(CALLS, [f"rnn.pad_packed_sequence({PACKED})"]))
def test_values_and_gradients(torch, use_device, call, device):
    use_device(device)
    assert_all_close(run(bz, call), run(torch, call))


@pytest.mark.parametrize(("side", "tokens"), [("right", [[1, 2], [3, 0], [0, 0]]), ("left", [[1, 2], [0, 3], [0, 0]])])
def test_lists_of_tokens_are_padded_with_a_mask(on_numpy, side, tokens):
    padded, mask = rnn.pad_sequence([[1, 2], [3], []], batch_first=True, padding_side=side, return_mask=True)
    assert (padded.tolist(), padded.dtype) == (tokens, bz.int64)
    assert bz.equal(mask, padded == 0)


def test_converting_a_packed_sequence_leaves_its_indices_integers(on_numpy):
    packed = rnn.pack_sequence([bz.ones(1), bz.ones(2)], enforce_sorted=False).to(bz.float64).cpu()
    assert [x.dtype for x in packed] == [bz.float64, bz.int64, bz.int64, bz.int64]
    assert packed.data.device == packed.sorted_indices.device == bz.device("cpu")


def test_a_packed_batch_gives_what_each_sequence_gives_alone(on_numpy):
    layer, sequences = nn.GRU(4, 3, bidirectional=True), [bz.randn(length, 4) for length in (2, 5, 3)]
    packed, finals = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
    for x, output, final in zip(sequences, rnn.unpack_sequence(packed), finals.unbind(1), strict=True):
        assert_close(output, layer(x)[0])
        assert_close(final, layer(x)[1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: rnn.pack_padded_sequence(x, [1, 3]), "enforce_sorted=False"),
        (lambda x: rnn.pack_padded_sequence(x, [4, 1]), r"lengths \[4, 1\] do not fit \(3, 2\)"),
        (lambda x: rnn.pack_padded_sequence(x, [3, 0]), "from 1 up to"),
        (lambda x: rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=2), "below the longest, 3"),
        (lambda x: rnn.pad_sequence([x, x.T]), "differ only in their first"),
    ],
)
def test_a_mistake_is_named_at_once(on_numpy, mistake, message):
    with pytest.raises(bz.ShapeError, match=message):
        mistake(bz.ones(3, 2))
