"""A numba pipeline that makes machine code of an inner function only as part of its kernel.

Left to itself, numba optimizes and assembles each function on its own, then again inside every
caller. That is a quarter of the first fit's wait.
"""

from typing import Any

import numba
from numba.core import codegen, compiler

# The overrides below are of private methods, so a numba that they were not tried on goes without.
_NEWEST_TRIED = (0, 68)


class _InnerLibrary(codegen.JITCodeLibrary):
    # Only its own optimization can vectorize a function, since its callers' does not.
    is_vectorized = False

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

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


class _InnerCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        library = _InnerLibrary(self.state.targetctx.codegen(), function.__qualname__)
        library.is_vectorized = bool(self.state.flags.fastmath)
        self.state.library = library
        return super().compile_extra(function)


INNER_PIPELINE = _InnerCompiler if numba.version_info.short <= _NEWEST_TRIED else compiler.Compiler
