"""A numba pipeline that makes machine code of an inner function only as part of its kernel.

Left to itself, numba optimizes and assembles each function on its own, then again inside every
caller. That is about a quarter of the time to compile.
"""

from typing import Any

import numba
from numba.core import codegen, compiler

# The overrides below are of private methods, so a numba that they were not tried on goes without.
_NEWEST_TRIED = (0, 68)


class _KernelLibrary(codegen.JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        # The wrapper that unpacks Python's arguments is long, and runs only once in a call.
        for function in module.functions:
            if function.blocks and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Optimizing the whole module would only repeat this."""
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_KernelLibrary):
    # Only its own optimization can vectorize a function, since its callers' does not.
    is_vectorized = False

    def _optimize_final_module(self) -> None:
        if self.is_vectorized:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        # Callers link a copy, taken before LLVM is told that the code will exist elsewhere.
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        flags, target = self.state.flags, self.state.targetctx.codegen()
        if flags.no_cpython_wrapper:
            self.state.library = _InnerLibrary(target, function.__qualname__)
            self.state.library.is_vectorized = bool(flags.fastmath)
        else:
            self.state.library = _KernelLibrary(target, function.__qualname__)
            self.state.library.enable_object_caching()
        return super().compile_extra(function)


PIPELINE = _Compiler if numba.version_info.short <= _NEWEST_TRIED else compiler.Compiler
