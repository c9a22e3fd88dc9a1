"""Reading and writing by keys and by tensors of indices."""

import pytest

import brazier as bz
from tests.tensor.snippets import as_in_pytorch

pytestmark = pytest.mark.usefixtures("default_device")

test_reading = as_in_pytorch("""
    x[1], x[-1, 2], x[1, 2, 3], x[()], x[...], x[..., 1], x[None, ..., None, 2], T(1.0)[None], T(1.0)[...]
    x[1:], x[:, -3:-1], x[::2, 1::3], x[5:], x[2:1], x[-9:9], x[np.int64(1)], x[T(1)], x[: T(2)], x[:1:5]
    x[[2, 0, 2]], x[:, [-1]], x[[]], x[np.array([[0], [1]])], x[T([1, 0]).int()], x[range(2)]
    x[[0, 1], [1, 2]], x[[0, 1], :, [1, 2]], x[:, [[0], [1]], [1, 2]], x[[0], None, [1]], x[..., [1], None]
    x[1, :, [0, 2]], x[[0, 2], 1], x[1:, [0, 3], 1], x[[0, 1], ..., [1, 2]], x[T(1), [0, 1]]
    x[x > 9], x[m > 0], x[:, x[0] > 1], x[[True, False, True]], x[x > 99], x[:, v < -0.5, [0, 4]]
    x[True], x[False], x[T(True)], x[1, True], T(1.0)[T(True)]
    m.gather(1, T([[3, 0], [1, 1]])), m.gather(0, T([[2, 0, 1]])), v.gather(0, T(2)), m.gather(1, T([[0]])[:, :0])
    x.index_select(1, T([3, 3, 0])), v.index_select(0, T(1)), x.index_select(-1, T([0])[:0])
    m.masked_select(v < -0.5), m.nonzero(), m.nonzero(as_tuple=True), t.where(m > 1), T(1).nonzero(), m[:0].nonzero()
    x.max(1), x.min(-1, keepdim=True), T(2.0).max(0), x.argmax(), x.argmin(keepdim=True), T([1, nan, nan]).max(0)
""")


def test_a_negative_step_reverses_as_in_numpy():
    x = bz.arange(12).view(3, 4)
    expected = x.numpy()
    for each in (x, expected):
        each[::-1, 2:0:-1][0] = -1
    assert x[::-2, ::-1].tolist() == expected[::-2, ::-1].tolist()


test_writing = as_in_pytorch("""
    x[[0, 2]] = 1; x[:, [1], [2, 3]] = grid(3, 2); x[[1], :, [0, 4]] = v; x
    x[x > 9] = -1; x[m < 0] = grid(5); x[:, :, [True, False, True, False, False]] *= 2; x
    m[m > 1] = grid(3); m[0] = T([[1, 2, 3, 4]]); m[1, [0, 1]] += 5; m[[]] = 3; m
    m[True] = 2; m[False] = 3; v[T(1)] = T(7); m, v
    m[0] = np.float64(2); m[1:][[1]] = v; m.t()[[0, 3], [1, 2]] = T(8.0); m
    m.scatter(1, T([[3, 0], [1, 2]]), x[0]), m.scatter(0, T([[2, 0]]), 9), m.scatter(1, T([[1]]), value=2.5)
    m.scatter_add(1, T([[0, 0, 0]]), m), m.long().scatter_add(0, T([[1], [1]]), m.long() + 3)
    m.index_add(1, T([0, 0]), m[:, :2], alpha=2), m.index_put((T([0, 0]),), v, accumulate=True)
    m.index_put((m > 0,), T(2.0), accumulate=True), m.index_put((T(1), T(2)), T(5.0))
    m.t().scatter_(0, T([[1, 2, 3]]), 7); m[1].index_add_(0, T([3, 3]), v[:2]); m
""")

test_gradients = as_in_pytorch("""
    grads(w[[0, 0, 5]] ** 2, w), grads(w[w > -0.6] ** 2, w), grads(w[1::2] * w[:3], w)
    grads(w.view(2, 3).max(1).values, w), grads(w.gather(0, T([1, 1])), w), grads(w.index_select(0, T([4])), w)
    grads(t.zeros(4).scatter(0, T([3, 1]), w[:2]) * v, w), grads(w.scatter_add(0, T([3, 3]), w[4:]) ** 2, w)
    a, b, c = w.chunk(3); grads(a * c + a, w), grads(t.stack(w.unbind()[::-1]) * w, w)
""")


def test_index_tensors_pair_up_and_count_from_the_end():
    x = bz.arange(12).view(3, 4)
    assert x[[0, -1], [1, -2]].tolist() == [1, 10]
    assert x[x % 5 == 0].tolist() == [0, 5, 10]


def test_a_selection_ignores_later_writes_to_its_index():
    x, index = bz.arange(5) * 10, bz.tensor([1, 2])
    chosen = x[index]
    index += 2
    assert (chosen.tolist(), x[index].tolist()) == ([10, 20], [30, 40])
