"""A compiled function does what the interpreted one does."""

import copy
import gc
import inspect
import itertools
import sys
import threading
import types
from unittest import mock

import pytest

from brazier._native import statements
from brazier._native.installing import obstacle
from tests.native import samples

if reason := obstacle([]):
    pytest.skip(reason, allow_module_level=True)

from brazier._native.linking import compiled

VALUES = [0, 1, 3, 7.5, None, "ab", (), (1, 2), [0, 1, 2], [3, (4, 5)], (2, 3)]
NOTING = [each for each in vars(samples).values() if inspect.isfunction(each) and each.__code__.co_argcount == 3]
NOTING.remove(samples.attributes)


def twins(*functions):
    """Native copies, which leave the originals as they are. They call one another, and not the originals."""
    scope = dict(vars(samples))
    copies = [
        types.FunctionType(each.__code__, scope, each.__name__, each.__defaults__, each.__closure__)
        for each in functions
    ]
    for twin, function in zip(copies, functions, strict=True):
        twin.__kwdefaults__ = function.__kwdefaults__
        scope[twin.__name__] = twin
    for version in compiled(copies):
        version.install()
    return copies


@pytest.fixture(scope="module", params=["native", "hottest"])
def twin_of(request):
    functions = [samples.callee, samples.parameters, *NOTING]
    functions += [samples.attributes, samples.read, samples.endless, samples.atomic]
    with mock.patch.object(statements, "HOTTEST", {each.__code__ for each in functions if request.param == "hottest"}):
        return dict(zip(functions, twins(*functions), strict=True))


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("function", NOTING)
def test_results_errors_and_the_order_of_effects_are_the_same(function, twin_of):
    results = set()
    for x, y in itertools.product(VALUES, repeat=2):
        expected, actual = [], []
        results.add(result := outcome(function, x, y, expected))
        assert (outcome(twin_of[function], x, y, actual), repr(actual)) == (result, repr(expected)), (x, y)
    assert any(isinstance(result, str) for result in results)


@pytest.mark.parametrize("function", NOTING)
def test_no_reference_is_lost_or_kept(function, twin_of):
    values = [*copy.deepcopy(VALUES), object(), [object(), object()]]
    watched = [each for each in values if type(each) in (list, object)] + values[-1]

    def sweep():
        for x, y in itertools.product(values, repeat=2):
            outcome(twin_of[function], x, y, [])
        gc.collect(0)

    sweep()
    counts, blocks = list(map(sys.getrefcount, watched)), sys.getallocatedblocks()
    for _ in range(20):
        sweep()
    assert list(map(sys.getrefcount, watched)) == counts
    assert sys.getallocatedblocks() - blocks < 20


def test_one_place_reads_and_writes_the_attributes_of_any_class(twin_of):
    kinds = [samples.Slotted, samples.Shadowing, samples.Hooked, samples.Plain, samples.Derived, samples.Local, int]
    for kind in kinds * 2:
        expected, actual = [], []
        assert outcome(twin_of[samples.attributes], kind(), "y", actual) is AttributeError
        assert outcome(samples.attributes, kind(), "y", expected) is AttributeError
        assert actual == expected


@pytest.mark.parametrize("count", range(4))
@pytest.mark.parametrize("kwargs", [{}, {"b": 5}, {"flag": 6, "other": 7}, {"a": 8}])
def test_arguments_are_matched_alike_from_python_and_from_c(count, kwargs, twin_of):
    twin, expected = twin_of[samples.parameters], outcome(samples.parameters, *range(count), **kwargs)
    assert outcome(twin, *range(count), **kwargs) == expected
    assert outcome(eval(f"lambda: twin({'0, 1, 2, '[: 3 * count]}**{kwargs})", {"twin": twin})) == expected
    assert inspect.signature(twin) == inspect.signature(samples.parameters)


def test_closures_share_code_but_not_variables():
    first, second = twins(samples.adding(1), samples.adding(20))
    assert [first(2), second(2), second(2, scale=3), *map(first, [5])] == [3, 22, 26, 6]
    assert outcome(first, x=1) is outcome(first, 1, 2, 3) is TypeError


def test_each_thread_sees_its_own_attributes(twin_of):
    read, local, other, seen = twin_of[samples.read], samples.Local(), samples.Local(), []

    def visit(name):
        seen.append(read(local)[0])
        local.own = name
        seen.extend([read(local)[0], read(other)[0], read(local)[0]])

    visit("main")
    for name in "ab":
        thread = threading.Thread(target=visit, args=(name,))
        thread.start()
        thread.join()
    assert seen == [each for name in ("main", "a", "b") for each in ("new", name, "new", name)]
    assert read(local) == ("main", "of the class")


def test_endless_recursion_raises(twin_of):
    assert outcome(twin_of[samples.endless], twin_of[samples.endless]) is RecursionError


def test_the_collector_waits_for_an_atomic_function(twin_of):
    assert samples.atomic(gc.isenabled) == (False, True)
    assert twin_of[samples.atomic](gc.isenabled) == (True, False)
    assert outcome(twin_of[samples.atomic], None) is TypeError and gc.isenabled()
    gc.disable()
    try:
        twin_of[samples.atomic](int)
        assert not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.parametrize("function", [samples.with_a_while_loop, samples.with_a_lambda])
def test_what_has_no_translation_is_refused(function):
    with pytest.raises(SyntaxError, match=f"{function.__name__} cannot be native"):
        twins(function)
