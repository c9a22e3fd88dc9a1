"""Functions that use each construct of the compiler. Most note what happens, in order, in their last argument."""

import collections
import threading
import weakref

from brazier._core.native import is_atomic

TABLE = {1: "one"}


class Slotted:
    __slots__ = ("__weakref__", "a", "b")


class Derived(Slotted):
    __slots__ = ("c",)


class Shadowing(Slotted):
    a = property(lambda self: "shadowed", lambda self, value: None)


class Hooked(Slotted):
    def __getattribute__(self, name):
        return "hooked"

    def __setattr__(self, name, value):
        pass


class Plain:
    pass


class Local(threading.local):
    shared = "of the class"

    def __init__(self):
        self.own = "new"


class Noting:
    def __init__(self, notes):
        self.notes = notes

    def __enter__(self):
        self.notes.append("enter")

    def __exit__(self, kind, error, frames):
        self.notes.append(("exit", kind, error is None))


def arithmetic(x, y, notes):
    notes.append(x + y)
    notes.append([x - y, x * y, -x, +y, x < y, x == y, x >= y, 0 <= x < y])
    x //= y
    return x, x / y, x % y, x**2, ~x, x << 1, x >> 1, x & y, x | y


def choices(x, y, notes):
    if x and not y:
        notes.append(1)
    elif x is None or x is y:
        notes.append(2)
    else:
        notes.append(3 if isinstance(x, int) else isinstance(y, list | str))
    return x or y, x and y and notes, not x, x is not y, type(x), type([x][0]), x in (1, 2), y not in [x]


def containers(x, y, notes):
    notes.append((len(x) < len(notes), len(x) == 2, ~len(x), x[0], x[-1], x[1:], x[: len(y)], TABLE.get(len(x))))
    made = [x, *y, 0, *[item for item in x if item], *x]
    made[0] = (*x,), (y, *[(item, y) for item in x]), tuple(y), (*x, *y), {1: x}, {}, f"{y}"
    del made[1:2]
    return made, [(a, b) for a in x if a for b in y if b != a], [x * 2 for x in x], len({x == y for x in x}), x


def unpacking(x, y, notes):
    first, (second, third) = x, y
    first, second = second, first
    both = notes[0:0] = [first]
    return both, second, third, [a + b for a, b in zip(x, y, strict=False)], (n := len(x)), n, (n := 0)


def loops(x, y, notes):
    last = None
    for item in x:
        if item == 0:
            continue
        doubled = item * 2
        for other in iter(y):
            if other == item:
                break
            if other == 3:
                return doubled
            last = other
        notes.append(doubled)
    for item in notes:
        notes.clear() if item == 4 else None
    return last


def errors(x, y, notes):
    for _ in range(2):
        with Noting(notes):
            try:
                try:
                    held = [x]
                    if x == y:
                        raise KeyError(held)
                    if x == 3:
                        return held
                    notes.append(x // y)
                    continue
                except KeyError:
                    notes.append("key")
                    break
                except ArithmeticError:
                    notes.append("arithmetic")
                    raise
            finally:
                notes.append(y + 0)
    return "end"


def calls(x, y, notes):
    notes.append(parameters(x, y, 1, 2, flag=x, other=y))
    notes.append(sorted(x, key=str, reverse=True))
    return parameters(*x), parameters(x, *y, flag=1), x.count(y), parameters(a=x)


def callee(a, b=2, *rest, flag=3):
    return a + b, rest, flag


def direct_calls(x, y, notes):
    notes.append((callee(x, y), callee(x, y, [x], y), callee(y, x, flag=[y])))
    return callee(x), callee() if x == 3 else None


def direct_calls_with_stars(x, y, notes):
    notes.append((callee(1, 2, *x), (y, [y], *x), callee(1, 2, [y], *x)))
    return callee(1, 2, *x, *y), callee(1, *y)


def lookups(x, y, notes):
    notes.append((isinstance(x, float), isinstance(y, object), isinstance(Derived(), Slotted), len(range(9000))))
    for table in ({1: [x]}, collections.OrderedDict({1: [x]})):
        notes.append((table.get(x), table.setdefault(y, [y]), table.get(y), TABLE.get(y)))
    collections.deque().append(x)
    return x.get(y) if x == 3 else None


def parameters(a, b=2, *rest, flag=False, **options):
    return a, b, rest, flag, dict(*rest[:0], **options)


def attributes(x, y, notes):
    x.a = x.b = y
    x.b += y
    made = object.__new__(Derived)
    made.c = x.a
    notes.append((x.a, x.b, made.c, weakref.ref(made)() is made))
    return made.a


def adding(amount):
    def add(x, /, scale=1):
        return x * scale + amount

    return add


def read(x):
    return x.own, x.shared


def endless(x):
    return x(x)


def atomic(probe):
    return is_atomic(), probe()


def with_a_while_loop():
    while True:
        pass


def with_a_lambda(x):
    return lambda: x
