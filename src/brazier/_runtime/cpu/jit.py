"""Compiles LLVM assembly to machine code, through the disk cache, and loads it into the process."""

import ctypes
import functools
import itertools
import logging
import os
import re
import threading
import time
import traceback
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from brazier._core import settings
from brazier._core.counters import COUNTERS
from brazier._core.errors import KernelError
from brazier._core.interrupts import uninterrupted
from brazier._core.threads import submitted
from brazier._runtime import disk_cache
from brazier._runtime.cpu.host import processor

_LOG = logging.getLogger("brazier.compile")
_library_numbers = itertools.count()
# Windows has only LLVM's older loader, which may put sections over 2 GiB apart. Code for it needs 64-bit addresses,
# and so must be ELF: the unwinding tables of Windows' own format have 32-bit offsets.
_IS_WINDOWS = os.name == "nt"
_TRIPLE = llvm.get_process_triple() + ("-elf" if _IS_WINDOWS else "")
_ADDRESSING = {"reloc": "static", "codemodel": "large"} if _IS_WINDOWS else {"reloc": "pic", "codemodel": "small"}


@functools.cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(processor().name, processor().features, opt=2, **_ADDRESSING)


@functools.cache
def _loader() -> Any:
    return llvm.create_lljit_compiler(_machine(), use_jit_link=not _IS_WINDOWS)


def optimised(text: str, machine: Any, *, inlines: bool = False) -> Any:
    """The parsed module after a few light passes. Kernels arrive vectorised, so -O2 would only triple the time."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    if inlines:
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    if inlines:
        passes.add_jump_threading_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    return module


def _emitted(name: str, module: Any, has_started: threading.Event) -> bytes:
    started = time.perf_counter()
    has_started.set()
    code: bytes = _machine().emit_object(module)
    _LOG.info("LLVM made %d bytes in %.3f s", len(code), time.perf_counter() - started)
    disk_cache.write(name, code)
    return code


def _addresses(text: str, library: Any) -> dict[str, Any]:
    """The address of each C function that the text calls. Windows has `hypotf` only as `_hypotf`."""
    names = re.findall(r"(?m)^declare \w+ @(\w+)\(", text)
    functions = {name: getattr(library, name, None) or library[f"_{name}"] for name in names}
    return {name: ctypes.cast(function, ctypes.c_void_p).value for name, function in functions.items()}


def _cache_key(text: str) -> str:
    return disk_cache.key("llvm", llvmlite.__version__, _TRIPLE, processor().name, processor().features, text)


def _linked(code: bytes, imports: dict[str, int], symbols: Sequence[str]) -> Any:
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for symbol in symbols:
        library.export_symbol(symbol)
    return library.link(_loader(), f"library{next(_library_numbers)}")


def load_all(texts: Iterable[str], *symbols: str) -> list[Any]:
    """For each text, a library that maps each symbol to its address. Its code is unloaded when it is dropped.

    LLVM emits one text's code while Python makes the next text. Only that one long call is in another thread, since
    each call from there waits milliseconds for the GIL. Ctrl-C is held back during the others: it could leave
    llvmlite's lock taken, and the next compile would hang.
    """
    codes: list[Any] = []
    imports: list[dict[str, int]] = []
    with ThreadPoolExecutor(1) as emitter:
        for text in texts:
            # On Windows, a search of the process may find an older runtime's mathematics, which is not C99's.
            imports.append(_addresses(text, ctypes.CDLL("ucrtbase")) if _IS_WINDOWS else {})
            name = _cache_key(text)
            if "code" in settings.DEBUG:
                settings.show("code", _machine().emit_assembly(optimised(text, _machine())))
            if (code := disk_cache.read(name)) is not None:
                codes.append(code)
                continue
            COUNTERS.compiled += 1
            with uninterrupted():
                module, has_started = optimised(text, _machine()), threading.Event()
                codes.append(submitted(emitter, _emitted, name, module, has_started))
            has_started.wait()
    codes = [code if type(code) is bytes else code.result() for code in codes]
    with uninterrupted():
        return [_linked(code, imported, symbols) for code, imported in zip(codes, imports, strict=True)]


def load_extension(text: str, *symbols: str) -> Any:
    """Like `load_all`, for one text that is no kernel and calls CPython's C API."""
    code = disk_cache.read(name := _cache_key(text))
    try:
        with uninterrupted():
            code = code or _emitted(name, optimised(text, _machine(), inlines=True), threading.Event())
            return _linked(code, _addresses(text, ctypes.pythonapi), symbols)
    except (RuntimeError, AttributeError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].partition(".")[0] not in ("llvmlite", "ctypes"):
            raise  # It comes from a signal handler of the user's.
        raise KernelError(f"its machine code could not be loaded ({error})") from error
