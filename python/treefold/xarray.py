"""Importing this module gives xarray's DataArray and Dataset the accessor `treefold`.

    import treefold.xarray
    data.treefold.mean(dim=["lat", "lon"], weights=area, skipna=True)
    data.treefold.groupby("time.month").mean()

A result has the bits of the call on the variable's own array, so reduced dimensions count in the
order in which the variable has them, whatever their order in `dim`, the weights or the mask.
"""

import abc
import operator
from collections.abc import Callable, Hashable, Iterable
from types import EllipsisType
from typing import Any, TypeAlias, TypedDict, Unpack

import xarray as xr

from treefold import _labelled
from treefold._labelled import Labelled
from treefold._types import DeviceLike, DTypeLike, Strategy, Tune

__all__ = ["Accessor", "Groups", "Options", "Reductions"]

Dims: TypeAlias = Hashable | Iterable[Hashable] | EllipsisType | None


class Options(TypedDict, total=False):
    """The keywords of the reductions. Those after `keep_attrs` are as in `treefold.sum`."""

    weights: Labelled  # For `sum` and `mean`.
    where: Labelled  # False skips an element.
    skipna: bool | None  # As in xarray, NaNs are skipped unless this is False.
    keep_attrs: bool | None  # Attributes are kept unless this is False.
    exact: bool
    dtype: DTypeLike
    accumulate: DTypeLike
    device: DeviceLike
    strategy: Strategy
    threads: int | None
    tune: Tune


class Reductions(abc.ABC):
    """Reductions over the dimensions that `dim` names. `...` names all of them."""

    def __init__(self, data: Labelled) -> None:
        self._data = data

    def reduce(
        self,
        op: str,
        dim: Dims = None,
        *,
        weights: Labelled = None,
        where: Labelled = None,
        **options: Any,
    ) -> Labelled:
        """Any op that gives one value for each row, by name: "norm", "argmax", "logsumexp"."""
        reduction = _labelled.Reduction(op, is_weighted=weights is not None, **options)
        return self._apply(reduction, _labelled.with_operands(self._data, weights, where), dim)

    @abc.abstractmethod
    def _apply(self, reduction: _labelled.Reduction, data: Labelled, dim: Dims) -> Labelled: ...

    def sum(self, dim: Dims = None, **options: Unpack[Options]) -> Labelled:
        """The sum; with `weights`, of the products."""
        return self.reduce("sum", dim, **options)

    def mean(self, dim: Dims = None, **options: Unpack[Options]) -> Labelled:
        """The mean. With `weights`, only those of elements that are not skipped count."""
        return self.reduce("mean", dim, **options)

    def prod(self, dim: Dims = None, **options: Unpack[Options]) -> Labelled:
        """The product."""
        return self.reduce("prod", dim, **options)

    def min(self, dim: Dims = None, **options: Unpack[Options]) -> Labelled:
        """The least element."""
        return self.reduce("min", dim, **options)

    def max(self, dim: Dims = None, **options: Unpack[Options]) -> Labelled:
        """The greatest element."""
        return self.reduce("max", dim, **options)

    def var(self, dim: Dims = None, *, ddof: float = 0, **options: Unpack[Options]) -> Labelled:
        """The squared deviations, over the count less `ddof`."""
        return self.reduce("var", dim, correction=ddof, **options)

    def std(self, dim: Dims = None, *, ddof: float = 0, **options: Unpack[Options]) -> Labelled:
        """The square root of `var`."""
        return self.reduce("std", dim, correction=ddof, **options)


class Groups(Reductions):
    """Reduces each group's elements alone. `dim` defaults to the dimensions that are grouped."""

    def __init__(self, data: Labelled, split: Callable[[Labelled], Any]) -> None:
        super().__init__(data)
        self._split = split

    def _apply(self, reduction: _labelled.Reduction, data: Labelled, dim: Dims) -> Labelled:
        groups = self._split(data)
        grouped = {name for grouper in groups.groupers for name in grouper.group.dims}
        dims = grouped if dim is None else _labelled.dims_of(data, dim)
        if len(grouped) > 1 and not grouped <= dims:
            missing = sorted(map(str, grouped - dims))
            raise ValueError(f"the groups also lie along {missing}, so `dim` must name those too")

        def reduce_group(group: Labelled) -> Labelled:
            # xarray stacks several grouped dimensions into a new one.
            own = {name for name in group.dims if name in dims or name not in data.dims}
            return reduction.apply(group, own)

        return groups.map(reduce_group)


class Accessor(Reductions):
    """`data.treefold`. `dim` defaults to every dimension."""

    def _apply(self, reduction: _labelled.Reduction, data: Labelled, dim: Dims) -> Labelled:
        return reduction.apply(data, _labelled.dims_of(data, ... if dim is None else dim))

    def groupby(self, *arguments: Any, **keywords: Any) -> Groups:
        """Takes the arguments of xarray's `groupby`."""
        return self._groups("groupby", arguments, keywords)

    def groupby_bins(self, *arguments: Any, **keywords: Any) -> Groups:
        """Takes the arguments of xarray's `groupby_bins`."""
        return self._groups("groupby_bins", arguments, keywords)

    def resample(self, *arguments: Any, **keywords: Any) -> Groups:
        """Takes the arguments of xarray's `resample`."""
        return self._groups("resample", arguments, keywords)

    def _groups(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Groups:
        return Groups(self._data, operator.methodcaller(method, *arguments, **keywords))


xr.register_dataarray_accessor("treefold")(Accessor)
xr.register_dataset_accessor("treefold")(Accessor)
