"""Reads pickles as data. Nothing is imported, and nothing is called but the functions in a given vocabulary.

`pickle.Unpickler` will not do, even with `find_class` overridden: a pickle can still set attributes of what it is
given, allocate without bound, and overflow the C stack by hashing a deep tuple. So `pickletools` parses, and this
module interprets.
"""

from __future__ import annotations

import pickletools
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from brazier._store.errors import CheckpointError, check_header_size, damaged
from brazier._store.stored import Foreign

_MAX_KEY_PARTS = 1000
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    "BYTEARRAY8",
}
_MAKERS: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}


def _key(value: Any) -> Any:
    """`value`, if it is quick to hash. A tuple that holds another twice, nested, takes exponential time."""
    parts = [value]
    for part in parts:
        if isinstance(part, tuple | frozenset):
            parts += part
            if len(parts) > _MAX_KEY_PARTS:
                raise ValueError(f"a key has more than {_MAX_KEY_PARTS} parts")
    return value


def _keyed(pairs: Iterable[Any]) -> dict[Any, Any]:
    return {_key(key): value for key, value in pairs}


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise ValueError("bytes are not in Latin-1")
    return text.encode("latin1")


@dataclass(eq=False)
class _NumpyType:
    code: str
    byte_order: str = "="


def _numpy_scalar(kind: _NumpyType, data: bytes) -> Any:
    if kind.code not in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"):
        return Foreign("a NumPy scalar that is not a number")
    return np.frombuffer(data, np.dtype(kind.code).newbyteorder(">" if kind.byte_order == ">" else "<")).item()


#: How Python's own plain values are rebuilt.
PLAIN: dict[str, Any] = {
    "collections.OrderedDict": lambda pairs=(): OrderedDict(_keyed(pairs)),
    "collections.Counter": lambda counts: Counter(_keyed(counts.items())),
    "builtins.set": lambda items=(): set(map(_key, items)),
    "builtins.frozenset": lambda items=(): frozenset(map(_key, items)),
    "builtins.complex": lambda real, imag: complex(real, imag),
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "_codecs.encode": _latin1,
    "numpy.dtype": lambda code, *flags: _NumpyType(code),
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "numpy._core.multiarray.scalar": _numpy_scalar,
}


def unpickle(stream: Any, vocabulary: Mapping[str, Any], find_persistent: Callable[[Any], Any] | None = None) -> Any:
    """The next pickle in a stream. A name outside the vocabulary, and all that is built from it, is a `Foreign`."""
    machine, start = _Machine(vocabulary, find_persistent), stream.tell()
    try:
        for opcode, argument, position in pickletools.genops(stream):
            check_header_size((position or 0) - start)
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except CheckpointError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise damaged(f"its pickle is truncated or invalid ({error})") from None


class _Machine:
    def __init__(self, vocabulary: Mapping[str, Any], find_persistent: Callable[[Any], Any] | None) -> None:
        self.vocabulary = vocabulary
        self.find_persistent = find_persistent
        self.stack: list[Any] = []
        #: The stacks that marks have set aside.
        self.below: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = self.stack[-1]
            case "MEMOIZE":
                self.memo[len(self.memo)] = self.stack[-1]
            case "MARK":
                self.below.append(self.stack)
                self.stack = []
            case "POP":
                self.stack.pop()
            case "POP_MARK":
                self._marked()
            case "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS" | "ADDITEMS":
                self._add(self._marked() if opcode.endswith("S") else self._top(1 if opcode == "APPEND" else 2))
            case "BUILD":
                self._set_state(self.stack.pop())
            case _:
                value = self._value(opcode, argument)
                self.stack.append(value)

    def _value(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case _ if opcode in _LITERALS:
                return argument
            case _ if opcode in _MAKERS:
                return _MAKERS[opcode]()
            case "GET" | "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "BINSTRING" | "SHORT_BINSTRING":  # Python 2's `str` is text, unless it cannot be.
                try:
                    return argument.encode("latin1").decode()
                except UnicodeDecodeError:
                    return argument.encode("latin1")
            case "TUPLE":
                return tuple(self._marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._top(int(opcode[-1])))
            case "FROZENSET":
                return frozenset(map(_key, self._marked()))
            case "GLOBAL":
                return self._find(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                return self._find(*self._top(2))
            case "REDUCE" | "NEWOBJ":
                return call(*self._top(2))
            case "NEWOBJ_EX":
                return call(*self._top(3)[:2])
            case "BINPERSID" if self.find_persistent is not None:
                return self.find_persistent(self.stack.pop())
        raise ValueError(f"{opcode} has no place in a checkpoint")

    def _marked(self) -> list[Any]:
        items, self.stack = self.stack, self.below.pop()
        return items

    def _top(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _find(self, module: str, name: str) -> Any:
        path = ".".join(["builtins" if module == "__builtin__" else module, name])
        return self.vocabulary[path] if path in self.vocabulary else Foreign(f"the Python object {path!r}")

    def _add(self, items: list[Any]) -> None:
        match self.stack[-1]:
            case list() as target:
                target += items
            case set() as target:
                target.update(map(_key, items))
            case dict() as target:
                for key, value in zip(items[::2], items[1::2], strict=True):
                    target[_key(key)] = value
            case Foreign():
                pass
            case other:
                raise TypeError(f"items are added to a {type(other).__name__}")

    def _set_state(self, state: Any) -> None:
        match self.stack[-1]:
            case _NumpyType() as kind:
                kind.byte_order = state[1]
            case OrderedDict() | Foreign():  # A `state_dict` carries its modules' versions, which Brazier's lack.
                pass
            case other:
                raise TypeError(f"attributes are set on a {type(other).__name__}")


def call(function: Any, arguments: Any) -> Any:
    """Only the vocabulary's functions can be called, since nothing else that a pickle builds is callable."""
    if not isinstance(arguments, tuple):
        raise TypeError("the arguments of a call are not a tuple")
    foreign = [each for each in (function, *arguments) if isinstance(each, Foreign)]
    return foreign[0] if foreign else function(*arguments)
