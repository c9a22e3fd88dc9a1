"""The ctypes bindings are restated as C++ assertions, which a compiler checks against HIP's own headers."""

import ctypes

import pytest

from brazier._runtime.hip.bindings import COMPILER, RUNTIME, Constant, Properties

#: `passes_as<Theirs, Ours>` says that a value of the bindings' type may stand for one of the header's.
PRELUDE = """
#include <cstddef>
#include <type_traits>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

template <class Theirs, class Ours> constexpr bool passes_as() {
  using Plain = std::remove_cv_t<Theirs>;
  if constexpr (std::is_same_v<Ours, void*>) return std::is_pointer_v<Plain>;
  else if constexpr (std::is_pointer_v<Ours>)
    return std::is_pointer_v<Plain> && passes_as<std::remove_pointer_t<Plain>, std::remove_pointer_t<Ours>>();
  else if constexpr (std::is_enum_v<Plain>) return std::is_same_v<Ours, int> && sizeof(Plain) == sizeof(int);
  else if constexpr (std::is_same_v<Plain, unsigned long long>) return std::is_same_v<Ours, unsigned long>;
  else return std::is_same_v<Plain, Ours>;
}

// Only the C function is exported, so deduction has to pass over the header's C++ overloads.
template <class... Ours> struct Prototype {
  template <class... Theirs> static constexpr bool matches(Theirs*...) { return (passes_as<Theirs, Ours>() && ...); }
  template <class Result, class... Parameters> static constexpr bool matches_function(Result (*)(Parameters...)) {
    return matches((Result*)nullptr, (Parameters*)nullptr...);
  }
};
"""
C_TYPES = {
    ctypes.c_char: "char",
    ctypes.c_char_p: "char*",
    ctypes.c_float: "float",
    ctypes.c_int: "int",
    ctypes.c_ubyte: "unsigned char",
    ctypes.c_uint: "unsigned",
    ctypes.c_ulong: "unsigned long",
    ctypes.c_void_p: "void*",
    Properties: "hipDeviceProp_tR0600",
}


def c_type(type):
    if type in C_TYPES:
        return C_TYPES[type]
    return c_type(type._type_) + (f"[{type._length_}]" if issubclass(type, ctypes.Array) else "*")


def prototype_matches(name, types):
    return f"Prototype<{', '.join(map(c_type, types))}>::matches_function({name})"


@pytest.fixture
def check(host_compiler, tmp_path):
    def run(conditions):
        path = tmp_path / "assertions.cpp"
        path.write_text(PRELUDE + "".join(f"static_assert({each});\n" for each in conditions))
        host_compiler("-fsyntax-only", "-D__HIP_DISABLE_CPP_FUNCTIONS__", path)

    return run


def test_prototypes(check):
    check(prototype_matches(*each) for each in (RUNTIME | COMPILER).items())


def test_a_wrong_prototype_would_be_noticed(check):
    status, handle = ctypes.c_int, ctypes.POINTER(ctypes.c_void_p)
    wrong = [
        ("hipMalloc", (status, handle, ctypes.c_uint)),
        ("hipFree", (status, ctypes.c_int)),
        ("hipGetDeviceCount", (status, ctypes.POINTER(ctypes.c_size_t))),
        ("hipGetErrorName", (status, status)),
    ]
    check(f"!{prototype_matches(*each)}" for each in wrong)


def test_constants(check):
    check(f"{name} == {member.value}" for name, member in Constant.__members__.items())


def test_the_layout_of_a_devices_properties(check):
    struct = c_type(Properties)
    conditions = [
        f"sizeof({struct}) == {ctypes.sizeof(Properties)}",
        f"alignof({struct}) == {ctypes.alignment(Properties)}",
    ]
    for name, type in Properties._fields_:
        if not name.startswith("_"):
            conditions.append(f"offsetof({struct}, {name}) == {getattr(Properties, name).offset}")
            conditions.append(f"std::is_same_v<decltype({struct}::{name}), {c_type(type)}>")
    check(conditions)


def test_the_library_exports_every_function_and_names_its_errors(hip):
    assert vars(hip).keys() == RUNTIME.keys() | COMPILER.keys()
    assert hip.hipGetErrorName(Constant.hipErrorOutOfMemory) == b"hipErrorOutOfMemory"
    assert hip.hipGetErrorName(Constant.hipErrorNotReady) == b"hipErrorNotReady"
