import pickle

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier.export import ExportError, export
from tests.export.models import MODELS, captured


@pytest.mark.parametrize(
    "name", [n if n in ("mnist", "recurrent") else pytest.param(n, marks=pytest.mark.wide) for n in MODELS]
)
def test_a_program_gives_the_models_results_for_other_inputs(name):
    program, inputs, expected = captured(name)
    results = program(*[x.to("numpy") for x in inputs])
    for actual, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_allclose(actual.numpy(), wanted, rtol=1e-4, atol=1e-4)


def test_a_program_prints_with_the_models_own_names(jit_device):
    model = nn.Sequential(nn.Linear(3, 2), nn.ReLU()).to(jit_device)
    assert str(export(model, (bz.ones(5, 3, device=jit_device),))).splitlines() == [
        "input input: float32[5, 3]",
        "weight 0.weight: float32[2, 3]",
        "weight 0.bias: float32[2]",
        "linear_0: float32[5, 2] = linear(input, 0.weight, 0.bias)",
        "relu_1: float32[5, 2] = relu(linear_0)",
        "return relu_1",
    ]


def test_capturing_runs_nothing_and_the_weights_are_a_copy():
    model, x = nn.Linear(3, 2), bz.ones(1, 3)
    bz.synchronize()
    program = export(model, (x,))
    launched = bz.stats()["launched"]
    export(lambda x: model(x).exp() @ model.weight, (x,))
    assert bz.stats()["launched"] - launched <= 1  # The copy of the example.
    before = program(x).tolist()
    model.weight.data.zero_()
    assert program(x).tolist() == before


def test_a_program_survives_pickling():
    program = export(lambda x: x.T[1:] + bz.ones(2), (bz.ones(2, 3),))
    assert pickle.loads(pickle.dumps(program))(bz.ones(2, 3)).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x[0].item(),
        lambda x: x[x > 0],
        lambda x: bz.tensor(x.numpy()),
        lambda x: x.to("numpy"),
        lambda x: x + bz.rand(3),
        lambda x: nn.functional.dropout(x, 0.5),
    ],
)
def test_what_depends_on_data_or_chance_is_refused_with_its_line(model):
    with pytest.raises(ExportError, match=f"test_capture.py:{model.__code__.co_firstlineno}: this line"):
        export(model, (bz.ones(3),))
    assert (bz.ones(2) + 1).tolist() == [2, 2]


def test_values_that_do_not_depend_on_the_input_can_be_read(jit_device):
    weight = bz.tensor([1, 2], device=jit_device)

    def model(x):
        doubled = weight * 2
        return x[: int(doubled.sum())] + doubled[0]

    assert export(model, (bz.zeros(9, device=jit_device),))(bz.ones(9)).tolist() == [3] * 6


def test_a_model_that_changes_itself_is_refused_and_left_as_it_was():
    model = nn.BatchNorm1d(2)
    with pytest.raises(ExportError, match=r"changes `running_mean`. Call `model.eval"):
        export(model, (bz.ones(4, 2),))
    assert (model.running_mean.tolist(), model.num_batches_tracked.item()) == ([0, 0], 0)


class Remembering(nn.Module):
    def __init__(self, update, is_buffer):
        super().__init__()
        self.update, self.total = update, nn.Buffer(bz.ones(2)) if is_buffer else bz.ones(2)

    def forward(self, x):
        self.total = self.update(self.total, x)
        return self.total * x


@pytest.mark.parametrize("is_buffer", [True, False])
@pytest.mark.parametrize("update", [bz.add, bz.Tensor.add_, lambda total, x: total + 1])
def test_state_is_refused_however_it_is_kept(update, is_buffer):
    model = Remembering(update, is_buffer)
    for called in (model, model.forward):
        with pytest.raises(ExportError, match="changes `total`"):
            export(called, (bz.ones(2),))
    assert [x.tolist() for x in (model.total, *model.buffers())] == [[1, 1]] * (1 + is_buffer)


@pytest.mark.parametrize(("update", "expected"), [(lambda total, x: x + 1, 12), (lambda total, x: total.double(), 3)])
def test_a_note_or_a_converted_copy_is_no_state(update, expected):
    program = export(Remembering(update, is_buffer=True), (bz.ones(2),))
    assert program(bz.full((2,), 3.0, device="numpy")).tolist() == [expected] * 2


class Nested(nn.Module):
    def __init__(self, state, update):
        super().__init__()
        self.state, self.update, self.tree = state, update, {}
        self.tree["parent"] = self.tree

    def forward(self, x):
        result = x * self.state[0]
        self.update(self, result)
        return result


@pytest.mark.parametrize(
    ("kind", "update"),
    [
        (tuple, lambda model, y: setattr(model, "state", (y,))),
        (tuple, lambda model, y: model.state[0].add_(y)),
        (list, lambda model, y: model.state.append(y)),
        (lambda items: dict(enumerate(items)), lambda model, y: model.state.update({0: y})),
    ],
)
def test_state_in_a_container_is_refused_and_left_as_it_was(kind, update):
    model = Nested(state := kind([bz.ones(2)]), update)
    with pytest.raises(ExportError, match="changes `state`"):
        export(model, (bz.ones(2),))
    assert (model.state is state, len(state), state[0].tolist()) == (True, 1, [1, 1])


def test_state_in_a_closure_is_refused():
    total, norm = bz.ones(2), nn.BatchNorm1d(2)

    def accumulate(x):
        nonlocal total
        total = total + x
        return total

    with pytest.raises(ExportError, match="changes `total`"):
        export(accumulate, (bz.ones(2),))
    with pytest.raises(ExportError, match=r"changes `norm\.running_mean`"):
        export(lambda x: norm(x) + 1, (bz.ones(4, 2),))
    assert (total.tolist(), norm.running_mean.tolist()) == ([1, 1], [0, 0])


def test_a_result_that_the_model_keeps_still_works():
    kept = []
    export(lambda x: kept.append(x + 1) or x, (bz.ones(2),))
    assert kept[0].tolist() == [2, 2]


def test_one_tensor_given_twice_is_two_inputs():
    x = bz.ones(2)
    assert export(lambda a, b: a - b, (x, x))(x, bz.zeros(2)).tolist() == [1, 1]


def test_a_program_refuses_other_shapes():
    with pytest.raises(bz.ShapeError, match=r"takes \(x: float32\[2\]\), not \(float32\[3\]\)"):
        export(lambda x: x, (bz.ones(2),))(bz.ones(3))
