"""The LAPACK routines that whiten a basis, called in place and without the GIL.

SciPy's Python wrappers hold the GIL, so folds could not run side by side. These are its wrappers
for Cython. A matrix is float64, with contiguous rows; to LAPACK, those are its columns.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from duelsvm.core.arrays import Array

_CapsulePointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_pointer_in = _CapsulePointer(("PyCapsule_GetPointer", ctypes.pythonapi))


@cache
def _routine(name: str, n_arguments: int) -> Any:
    wrapper = LowLevelCallable.from_cython(cython_lapack, name)
    address = _pointer_in(wrapper.function, wrapper.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, *arguments: Array | bytes | int | float) -> None:
    """Call a routine, which takes every argument by its address."""
    arrays = [np.asarray(it, np.intc if isinstance(it, int) else None) for it in arguments]
    _routine(name, len(arrays))(*(array.ctypes.data for array in arrays))


def _row_stride(matrix: Array) -> int:
    assert matrix.dtype == np.float64
    return max(matrix.shape[1], matrix.strides[0] // matrix.itemsize)


def pivoted_cholesky(matrix: Array, least_pivot: float) -> tuple[Array, Array]:
    """Factor a positive semidefinite matrix as Rᵀ·R, in its own memory, until a pivot is too small.

    Give R, which is upper triangular and (rank, size), and the order of the pivots. R's columns are
    in that order.
    """
    size, stride = len(matrix), _row_stride(matrix)
    pivots = np.empty(size, np.intc)
    rank = np.zeros(1, np.intc)
    _call("dpstrf", b"L", size, matrix, stride, pivots, rank, least_pivot, np.empty(2 * size), 0)
    _call("dlaset", b"U", size - 1, size - 1, 0.0, 0.0, matrix[1:], stride)
    return matrix[: rank[0]], pivots[: rank[0]] - 1


def invert_triangle(matrix: Array) -> None:
    """Replace an upper triangular matrix by its inverse."""
    _call("dtrtri", b"L", b"N", len(matrix), matrix, _row_stride(matrix), 0)
