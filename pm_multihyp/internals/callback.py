"""A compiled density as the C functions that nutpie's threads call, without the interpreter.

The C functions find the density and its arrays in a table of words, laid out as Numba lays out a
tuple. So they are compiled once for each signature, and hold nothing of any one model.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import step

_VECTOR = types.CPointer(types.float64)
# What nutpie takes for success, and for a divergence. It would panic at any worse news.
_DONE, _DIVERGED = 0, 1


@step
def _colour(white: Floats, mean: Floats, coupled: Integers, root: Floats) -> Floats:
    flat = np.empty(len(mean))
    for i in range(len(mean)):
        flat[i] = mean[i] + white[i]
    for i, row in enumerate(coupled):
        flat[row] = mean[row]
        for j, column in enumerate(coupled):
            flat[row] += root[i, j] * white[column]
    return flat


def _log_density(count: int, white: Any, by_white: Any, value: Any, table: Any) -> int:
    density, failed_at, (mean, coupled, root), arguments = table[0]
    flat = _colour(white, mean, coupled, root)
    try:
        found, gradient, _, _ = density[0]((flat,) + arguments)  # noqa: RUF005
    except Exception:
        for i in range(count):
            failed_at[i] = flat[i]
        return _DIVERGED
    value[0] = total = found.item()
    for i in range(count):
        by_white[i] = gradient[i]
        total += gradient[i]
    for j, column in enumerate(coupled):
        by_white[column] = 0.0
        for i, row in enumerate(coupled):
            by_white[column] += root[i, j] * gradient[row]
    return _DONE if np.isfinite(total) else _DIVERGED


def _expand(count: int, _: int, white: Any, flat: Any, table: Any) -> int:
    mean, coupled, root = table[0][2]
    for i, entry in enumerate(_colour(white, mean, coupled, root)):
        flat[i] = entry
    return _DONE


@cache
def _as_c(function: Callable[..., int], *kinds: Any) -> CFunc:
    built = CFunc(function, (kinds, types.int64), {}, {})
    with suppress(RuntimeError):
        built.enable_caching()
    built.compile()
    return built


def _words(array: np.ndarray) -> list[int]:
    """Return Numba's record of an array that it does not own."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


def nutpie_model(
    density: Any,
    arguments: Sequence[np.ndarray],
    normal: tuple[Floats, Integers, Floats],
    initial_point: Callable[[int], Floats],
    failed_at: Floats,
) -> Any:
    """Return the model whose position is white under a normal's mean, coupled entries and root.

    ``density`` is Numba's function of a flat vector and the arguments. If it raises an exception,
    the step diverges, and that vector is left in ``failed_at``.
    """
    from nutpie.compile_pymc import CompiledPyMCModel

    kinds = tuple(map(numba.typeof, (failed_at, *arguments)))
    together, count = types.Tuple(kinds), len(failed_at)
    # PyTensor's functions take their arguments as one tuple if they can be kept on disk, and else
    # one by one. Numba passes both alike.
    built = density.overloads.get((together,)) or density.overloads[kinds]
    address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
    arrays = failed_at, *normal, *arguments
    record = np.array([0, 0, address])
    table = np.array([record.ctypes.data, *(word for own in arrays for word in _words(own))])
    function = types.CPointer(types.FunctionType(built.signature.return_type(together)))
    held = function, kinds[0], numba.typeof(normal), types.Tuple(kinds[1:])
    kind = types.CPointer(types.Tuple(held))
    return CompiledPyMCModel(
        compiled_logp_func=_as_c(_log_density, types.int64, _VECTOR, _VECTOR, _VECTOR, kind),
        compiled_expand_func=_as_c(_expand, types.int64, types.int64, _VECTOR, _VECTOR, kind),
        initial_point_func=initial_point,
        user_data=table,
        # The table holds only addresses, so the model keeps their owners alive.
        shared_data=dict(enumerate([record, *arrays])),
        logp_func=density,
        shared_var_keys={},
        expand_func=None,
        n_expanded=count,
        shape_info=(["flat"], None, [(count,)]),
        _n_dim=count,
        _shapes={"flat": (count,)},
        _coords={},
        dims={},
        reparameterized_names=[],
    )
