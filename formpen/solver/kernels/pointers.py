"""Bare pointers, which kernels index like arrays but cannot measure or slice.

numba hands an array from function to function as seven values, counts references to it, and tests
each index for counting from the end. Without that, the kernels compile and run markedly faster.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

type Pointer = np.ndarray


def _view(values: np.ndarray, start: int) -> Pointer:
    return values[start:].reshape(-1)


def _address(_: Any, values: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(values, types.CPointer):
            return builder.gep(arguments[0], [arguments[1]])
        array = context.make_array(values)(context, builder, arguments[0])
        step = builder.extract_value(array.strides, 0)
        return cgutils.pointer_add(builder, array.data, builder.mul(arguments[1], step))

    return types.CPointer(values.dtype)(values, types.intp), generate


# at(values, k) points to a vector's element k, or to a matrix's row k.
at: Any = _view if numba.config.DISABLE_JIT else intrinsic(_address)
