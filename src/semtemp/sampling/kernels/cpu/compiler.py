"""How Numba turns the kernel into machine code that runs without Numba. `machine.py` keeps and loads it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.extending import intrinsic

from semtemp.sampling.kernels.cpu.machine import ARGUMENTS, ENTRY, PYTHON_FUNCTIONS, target_machine

Function = TypeVar("Function", bound=Callable[..., Any])

# Never Numba's blanket fastmath: it assumes that no value is infinite, and masked logits are.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
C_FUNCTIONS = {"nextafter", "nextafterf"}
# What compiled code asks of Numba's C library. An array's memory follows a header of 48 bytes, of which
# that code reads two fields: the count of references at 0, and the address of the data at 24.
RUNTIME = """
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)
declare double @nextafter(double, double)
declare float @nextafterf(float, float)

define ptr @NRT_MemInfo_alloc_aligned(i64 %bytes, i32 %alignment) {
  %size = add i64 %bytes, 112
  %header = call ptr @PyMem_RawMalloc(i64 %size)
  %failed = icmp eq ptr %header, null
  br i1 %failed, label %done, label %fill
fill:
  %latest = getelementptr i8, ptr %header, i64 112
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %latest, i64 -64)
  %field = getelementptr i8, ptr %header, i64 24
  store i64 1, ptr %header
  store ptr %data, ptr %field
  br label %done
done:
  ret ptr %header
}
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)

define void @NRT_MemInfo_call_dtor(ptr %header) {
  call void @PyMem_RawFree(ptr %header)
  ret void
}
define double @numba_nextafter(double %from, double %to) {
  %next = call double @nextafter(double %from, double %to)
  ret double %next
}
define float @numba_nextafterf(float %from, float %to) {
  %next = call float @nextafterf(float %from, float %to)
  ret float %next
}
"""


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(**OPTIONS)(function))


def summing(function: Function) -> Function:
    """Like `inner`, but free to reorder its own additions, which lets a sum use vector instructions."""
    return cast(Function, numba.njit(**{**OPTIONS, "fastmath": {"contract", "reassoc"}})(function))


def instruction(typing: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code that is written as LLVM instructions."""
    return cast(Callable[..., Any], intrinsic(typing))


def linked(entry: Callable[..., None]) -> Any:
    """An LLVM module in which `entry` is named ENTRY, and needs only Python's and C's libraries."""
    signature = (numba.int64,) * ARGUMENTS
    compiled: Any = inner(entry)
    compiled.compile(signature)
    module = llvm.parse_assembly(compiled.inspect_llvm(signature))
    module.get_function(compiled.overloads[signature].fndesc.mangled_name).name = ENTRY
    module.link_in(llvm.parse_assembly(RUNTIME))
    for symbol in (*module.functions, *module.global_variables):
        if symbol.is_declaration:
            # LLVM would end the process on loading code that names a function which it can't find.
            if symbol.name not in {*C_FUNCTIONS, *PYTHON_FUNCTIONS} and not symbol.name.startswith("llvm."):
                raise RuntimeError(f"Numba {numba.__version__} made code that needs {symbol.name}")
        elif symbol.name != ENTRY:
            symbol.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(target_machine(), llvm.create_pipeline_tuning_options()))
    return module
