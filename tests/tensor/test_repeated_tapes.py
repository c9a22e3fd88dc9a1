"""A backward pass first tries the steps of the last one. Tapes that only look alike must not share them."""

import itertools

import pytest

import brazier as bz


def frozen(a, b):
    return a * b.detach() + b


def retained(a, b):
    (product := a * b).retain_grad()
    return product + b, product


def in_turn(a, b):
    first, second = a.exp(), b.sin()
    return first + second


def out_of_turn(a, b):
    second, first = b.sin(), a.exp()
    return first + second


def shared(a, b):
    product = a * b
    return product + product


#: Each with the gradients of its leaves, and then of what it retains, at a = 0 and b = 3.
TAPES = {
    "plain": (lambda a, b: a * b + b, [3, 1]),
    "swapped": (lambda a, b: a * b + a, [4, 0]),
    "one leaf twice": (lambda a, b: b * b + b, [None, 7]),
    "other op": (lambda a, b: (a - b) + b, [1, 0]),
    "deeper": (lambda a, b: a * b + b * b, [3, 6]),
    "twice": (lambda a, b: a * b + a * b, [6, 0]),
    "shared": (shared, [6, 0]),
    "sum": (lambda a, b: (a + b) + b, [1, 2]),
    "half frozen sum": (lambda a, b: (a + b.detach()) + b, [1, 1]),
    "frozen": (frozen, [3, 1]),
    "retained": (retained, [3, 1, 1]),
    "in turn": (in_turn, [1, -0.9899925]),
    "out of turn": (out_of_turn, [1, -0.9899925]),
}


def leaves():
    return [bz.tensor(value, device="numpy", requires_grad=True) for value in (0.0, 3.0)]


def test_gradients_do_not_depend_on_the_pass_before():
    for pair in itertools.product(TAPES, repeat=2):
        for function, expected in map(TAPES.get, pair):
            result = function(*(given := leaves()))
            total, *kept = result if isinstance(result, tuple) else (result,)
            total.backward()
            actual = [None if x.grad is None else x.grad.item() for x in (*given, *kept)]
            assert actual == pytest.approx(expected), pair


def test_hooks_run_in_the_reverse_order_of_this_tapes_ops():
    for order in ("ab", "ab", "ba", "ab"):
        given, made, seen = dict(zip("ab", leaves(), strict=True)), {}, []
        for name in order:
            made[name] = given[name].exp()
            made[name].register_hook(lambda _, name=name, seen=seen: seen.append(name))
        (made["a"] + made["b"]).backward()
        assert seen == list(reversed(order))


def test_a_leaf_that_is_frozen_after_the_forward_pass_gets_nothing():
    for freezes in (False, True):
        a, b = leaves()
        total = a * b + b
        b.requires_grad_(not freezes)
        total.backward()
        assert (a.grad.item(), b.grad is None) == (3, freezes)
