"""Lists, buffers, tables and lazy arrays as NumPy arrays.

`numpy.asarray` converts them all, but in silence it drops masks, and turns integers into floats
when they come with nulls or share no integer type. Either would give a wrong result, so both are
refused here.
"""

import importlib
import itertools
import re
from collections import UserList, deque
from collections.abc import Callable, Sequence
from typing import Any

from treefold._types import Array

# Containers that NumPy reads item by item.
_NESTED = (list, tuple, range, deque, UserList)

# How pandas, Polars and Arrow print an integer type, also within a categorical or sparse one.
_INTEGER_TYPE = re.compile(r"\bu?int(8|16|32|64)", re.IGNORECASE)

# From here on, float64 no longer holds every integer.
_EXACT_LIMIT = 2**53


def as_input(x: object, check_item: Callable[[Array], object]) -> Array:
    """`check_item` is given each array within a list, and raises if it could not be an input."""
    numpy: Any = importlib.import_module("numpy")
    if hasattr(x, "__dask_graph__") and hasattr(x, "compute"):
        x = x.compute()  # Dask's own conversion drops the masks of its chunks.
    array = _unmasked(numpy.asanyarray(memoryview(x) if isinstance(x, bytes) else x))
    if array.dtype.kind in "OUS":
        raise TypeError(f"expected an array of numbers, but got {type(x).__name__} ({array.dtype})")
    if isinstance(x, _NESTED):
        if _holds_only_integers(x, check_item) and array.dtype.kind == "f" and array.size:
            raise _integers_lost(x)
    elif array.dtype.kind == "f" and not isinstance(x, numpy.ndarray | numpy.generic | float):
        _check_columns(x, array)
    return array


def as_output(x: object) -> Array:
    numpy: Any = importlib.import_module("numpy")
    if isinstance(x, numpy.ndarray):
        return _unmasked(x)
    try:
        buffer = memoryview(x)  # type: ignore[arg-type]
    except TypeError:  # Anything else would be copied, and the result lost.
        raise TypeError(f"an output must be an array, not {type(x).__name__}") from None
    return numpy.asarray(buffer)


def _unmasked(array: Array) -> Array:
    """A NumPy array of any subclass as a plain one. NumPy and Astropy both have masked ones."""
    if hasattr(array, "mask"):
        raise TypeError(
            "the mask of a masked array would be ignored: "
            "pass its data, and where=~numpy.ma.getmaskarray(x)"
        )
    return importlib.import_module("numpy").asarray(array)


def _holds_only_integers(items: Sequence[Any], check_item: Callable[[Array], object]) -> bool:
    """It goes a level at a time, so that long lists of numbers need no loop in Python."""
    numpy: Any = importlib.import_module("numpy")
    only_integers = True
    while items:
        kinds = set(map(type, items))
        nested = {kind for kind in kinds if issubclass(kind, _NESTED)}
        for kind in kinds - nested:
            if issubclass(kind, int | float | numpy.generic):
                only_integers &= issubclass(kind, int | numpy.integer | numpy.bool_)
            else:
                for item in (item for item in items if type(item) is kind):
                    if kind is not numpy.ndarray:
                        check_item(item)
                    only_integers = only_integers and numpy.asarray(item).dtype.kind in "biu"
        if not nested:
            break
        if nested != kinds:
            items = [item for item in items if type(item) in nested]
        items = list(itertools.chain.from_iterable(items))
    return only_integers


def _check_columns(x: Any, floats: Array) -> None:
    """Checks a column or table, which became `floats`, against the types that it declares.

    Integer columns beside float ones are meant to become floats, so long as no value changes.
    """
    if floats.ndim == 2 and hasattr(x, "columns") and hasattr(x, "dtypes"):
        columns = list(zip(x.dtypes, floats.T, strict=True))
    else:
        columns = [(getattr(x, "dtype", getattr(x, "type", None)), floats)]
    integers = [values for declared, values in columns if _INTEGER_TYPE.search(repr(declared))]
    # A null has become NaN, which is not below the limit either.
    is_exact = all((abs(values) < _EXACT_LIMIT).all() for values in integers)
    if floats.size and (len(integers) == len(columns) or not is_exact):
        raise _integers_lost(x)


def _integers_lost(x: object) -> TypeError:
    return TypeError(
        f"the integers of this {type(x).__name__} would be read as floats, since it has nulls or "
        "no one integer type holds all of it: fill the nulls and skip them with where=, "
        "or convert it to one type first"
    )
