"""Compiles LLVM assembly to machine code, through the disk cache, and loads it into the process."""

import functools
import itertools
import logging
import time
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from brazier._core import settings
from brazier._core.counters import COUNTERS
from brazier._runtime import disk_cache
from brazier._runtime.cpu.host import processor

_LOG = logging.getLogger("brazier.compile")
_library_numbers = itertools.count()


@functools.cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor().name, processor().features, opt=2, reloc="pic", codemodel="small")


@functools.cache
def _loader() -> Any:
    return llvm.create_lljit_compiler(_machine(), use_jit_link=not llvm.get_process_triple().endswith("msvc"))


def optimised(text: str, machine: Any) -> Any:
    """The parsed module after a few light passes. Kernels arrive vectorised, so -O2 would only triple the time."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
    return module


def load(text: str, *symbols: str) -> Any:
    """A library that maps each symbol to its address. Its code is unloaded when the library is dropped."""
    name = disk_cache.key("llvm", llvmlite.__version__, processor().name, processor().features, text)
    if "code" in settings.DEBUG:
        settings.show("code", _machine().emit_assembly(optimised(text, _machine())))
    code = disk_cache.read(name)
    if code is None:
        started = time.perf_counter()
        code = _machine().emit_object(optimised(text, _machine()))
        _LOG.info("LLVM made %d bytes in %.3f s", len(code), time.perf_counter() - started)
        COUNTERS.compiled += 1
        disk_cache.write(name, code)
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for symbol in symbols:
        library.export_symbol(symbol)
    return library.link(_loader(), f"library{next(_library_numbers)}")
