"""Reductions of xarray's objects by the names of their dimensions, for `treefold.xarray`.

Weights and a mask travel as coordinates of the data, so that xarray cuts them along with it when
it splits the data into groups.
"""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

import treefold
from treefold._declarations import OPS
from treefold._types import Array

# A DataArray or a Dataset.
Labelled: TypeAlias = Any

_WEIGHTS, _WHERE, _DATA = "<weights>", "<where>", "<data>"


def dims_of(data: Labelled, dim: object) -> set[Hashable]:
    if dim is ...:
        return set(data.dims)
    names = list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]
    for name in names:
        if name not in data.dims:
            raise ValueError(f"there is no dimension {name!r}; choose from {list(data.dims)}")
    return set(names)


def with_operands(data: Labelled, weights: Labelled, where: Labelled) -> Labelled:
    if weights is not None:
        # xarray refuses missing weights here, and lazy ones when they are computed.
        weights = data.weighted(_aligned("weights", weights, data)).weights
        data = _with_operand(data, _WEIGHTS, weights)
    if where is not None:
        data = _with_operand(data, _WHERE, _aligned("where", where, data))
    return data


def _aligned(name: str, operand: Labelled, data: Labelled) -> Labelled:
    """The operand at the data's labels. xarray's own joins would drop or invent elements."""
    if not isinstance(operand, xr.DataArray):
        raise TypeError(
            f"`{name}` is aligned by the names of its dimensions, so it must be a DataArray, "
            f"not {type(operand).__name__}"
        )
    for dim in (dim for dim in operand.dims if dim in data.dims):
        own, wanted = operand.indexes.get(dim), data.indexes.get(dim)
        if own is not None and wanted is not None and not own.equals(wanted):
            if not own.is_unique:
                raise ValueError(f"`{name}` repeats labels of {dim!r}, so it cannot be aligned")
            places = own.get_indexer(wanted)
            if (places < 0).any():
                types = f" (its labels are {own.dtype}, and the data's {wanted.dtype})"
                raise ValueError(
                    f"`{name}` has nothing at {dim} = {wanted[places < 0][0]}"
                    + (types if own.dtype != wanted.dtype else "")
                )
            operand = operand.isel({dim: places})
        if operand.sizes[dim] != data.sizes[dim]:
            raise ValueError(
                f"`{name}` has a length of {operand.sizes[dim]} along {dim!r}, "
                f"but the data has {data.sizes[dim]}"
            )
    return operand


def _with_operand(data: Labelled, name: str, operand: Labelled) -> Labelled:
    """Dimensions that only the operand has come last, with their coordinates."""
    new = {dim: size for dim, size in operand.sizes.items() if dim not in data.dims}
    data = data.drop_vars([dim for dim in new if dim in data.coords])  # Scalars, as `sel` leaves.
    if new and isinstance(data, xr.DataArray):
        data = data.expand_dims(new, axis=list(range(-len(new), 0)))
    others = [key for key, value in operand.coords.items() if not new.keys() & set(value.dims)]
    return data.assign_coords(operand.drop_vars(others).coords).assign_coords(
        {name: operand.variable}
    )


class Reduction:
    """An op with its options, for data that `with_operands` has prepared."""

    def __init__(
        self,
        op: str,
        *,
        is_weighted: bool,
        skipna: bool | None = None,
        keep_attrs: bool | None = None,
        **options: Any,
    ) -> None:
        usable = [
            name
            for name, row in OPS.items()
            if name in treefold.__all__
            and len(row.results) == 1
            and not (row.required or row.keeps_shape)
        ]
        if op not in usable:
            raise ValueError(f"cannot reduce dimensions with {op!r}; choose from {usable}")
        if is_weighted and op not in ("sum", "mean"):
            raise TypeError(f"{op} takes no weights; only sum and mean do")
        if refused := options.keys() & {"axis", "keepdims", "out", "skip_nan"}:
            raise TypeError(f"the accessor takes no `{min(refused)}`; it has `dim` and `skipna`")
        self.op = op
        self.skipna = skipna is None or skipna
        self.keep_attrs = keep_attrs is None or keep_attrs
        self.options = options

    def apply(self, data: Labelled, dims: set[Hashable]) -> Labelled:
        if isinstance(data, xr.Dataset):
            # Text and times are dropped. "V" is the kind of bfloat16.
            touched = [name for name, array in data.items() if dims & set(array.dims)]
            numeric = [name for name in touched if data[name].dtype.kind in "biufcV"]
            return self._apply_to(data, numeric, dims)
        result = self._apply_to(data.to_dataset(name=_DATA), [_DATA], dims)[_DATA]
        result.name = data.name
        return result

    def _apply_to(self, data: Labelled, names: list[Hashable], dims: set[Hashable]) -> Labelled:
        weights, where = data.variables.get(_WEIGHTS), data.variables.get(_WHERE)
        rest = data.drop_dims(dims).drop_vars([_WEIGHTS, _WHERE], errors="ignore")
        variables = {}
        for name in data:
            if name in names:
                try:
                    variables[name] = self._reduce(data.variables[name], weights, where, dims)
                except (TypeError, ValueError) as error:
                    if name != _DATA:
                        error.add_note(f"It was raised for the variable {name!r}.")
                    raise
            elif name in rest:
                variables[name] = rest.variables[name]
        return xr.Dataset(variables, rest.coords, data.attrs if self.keep_attrs else None)

    def _reduce(self, x: Any, weights: Any, where: Any, dims: set[Hashable]) -> Any:
        """Takes and gives Variables."""
        sizes = {dim: n for v in (x, weights, where) if v is not None for dim, n in v.sizes.items()}
        axis = tuple(i for i, dim in enumerate(sizes) if dim in dims)
        elements = x.set_dims(sizes).data
        mask = None if where is None else where.set_dims(list(sizes)).data
        skip_nan = self.skipna and x.dtype.kind not in "biu"
        if weights is None:
            function = getattr(treefold, self.op)
            result = function(elements, axis, where=mask, skip_nan=skip_nan, **self.options)
        else:
            if skip_nan:
                mask = ~np.isnan(elements) if mask is None else ~np.isnan(elements) & mask
            result = self._weighted(elements, weights.set_dims(list(sizes)).data, axis, mask)
        kept = [dim for dim in sizes if dim not in dims]
        return xr.Variable(kept, result, x.attrs if self.keep_attrs else None)

    def _weighted(self, x: Array, weights: Array, axis: tuple[int, ...], where: Array) -> Array:
        common = _common_type(x.dtype, weights.dtype)
        x, weights = (array.astype(common, copy=False) for array in (x, weights))
        if self.op == "sum":
            return treefold.dot(x, weights, axis, where=where, **self.options)

        # In float64, the products of narrower floats are exact and stay in range.
        wide: dict[str, Any] = self.options | {"where": where, "dtype": "float64"}
        in_memory = isinstance(x, np.ndarray)
        ones = np.broadcast_to(np.ones((), common), x.shape) if in_memory else np.ones_like(x)
        total = treefold.dot(x, weights, axis, **wide)
        weight = treefold.dot(ones, weights, axis, **wide)
        mean = total / np.where(weight == 0, np.nan, weight)
        dtype = self.options.get("dtype") or (np.float64 if common.kind in "biu" else common)
        return treefold.sum(mean, (), dtype=dtype)  # Converts as every other result is converted.


def _common_type(*dtypes: Any) -> Any:
    try:
        return np.result_type(*dtypes)
    except np.exceptions.DTypePromotionError:  # As for bfloat16 and int64.
        return np.result_type(*(np.promote_types(dtype, np.float32) for dtype in dtypes))
