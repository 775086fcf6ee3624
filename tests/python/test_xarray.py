"""The accessor agrees with xarray on labels and values, and with the plain calls on bits."""

import numpy as np
import pytest

import treefold
from support import assert_same_bits, need, normal

xr = need("xarray")
dask = need("dask")
need("treefold.xarray")

TIME = np.datetime64("2001-01-01", "ns") + np.arange(8) * np.timedelta64(11, "D")
LAT, LON = np.linspace(-60, 60, 5), np.arange(7) * 50.0
DATA = xr.DataArray(
    np.where(normal(8, 5, 7, seed=1) > 1, np.nan, normal(8, 5, 7)),
    {"time": TIME, "lat": LAT, "lon": LON, "height": 2.0, "day": ("time", np.arange(8))},
    ("time", "lat", "lon"),
    name="heat",
    attrs={"units": "J"},
)
AREA = xr.DataArray(abs(normal(7, 5, seed=2, dtype="float64")), {"lon": LON, "lat": LAT})
WET = AREA > 0.3
LON_32 = np.float32(LON + 0.1)


@pytest.fixture(params=["NumPy", "Dask"])
def data(request):
    with dask.config.set(scheduler="synchronous"):
        yield DATA if request.param == "NumPy" else DATA.chunk(time=5, lon=4)


def assert_as_xarray(actual, expected):
    xr.testing.assert_allclose(actual, expected, atol=1e-6)
    xr.testing.assert_identical(actual.coords.to_dataset(), expected.coords.to_dataset())


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "min", "max", "var", "std"])
def test_reduces_by_name(data, op):
    result = getattr(data.treefold, op)(["lon", "time"])
    assert_as_xarray(result, getattr(DATA, op)(["lon", "time"]))
    assert (result.name, result.attrs) == ("heat", {"units": "J"})
    assert (result.chunks is None) == (data.chunks is None)
    assert_same_bits(result.values, getattr(treefold, op)(DATA.values, (0, 2), skip_nan=True))


def test_options(data):
    assert_as_xarray(data.treefold.mean("lon", skipna=False), DATA.mean("lon", skipna=False))
    assert_as_xarray(data.treefold.std(ddof=1), DATA.std(ddof=1))
    assert_as_xarray(data.treefold.reduce("argmax", "lon"), DATA.argmax("lon"))
    assert_as_xarray((data > 0).treefold.sum(...), (DATA > 0).sum())
    assert data.treefold.sum(keep_attrs=False).attrs == {}
    assert data.treefold.sum(keep_attrs=None).attrs == DATA.attrs


def test_only_the_order_of_the_datas_dimensions_matters_and_not_if_exact(data):
    turned = data.transpose("lon", "time", "lat")
    assert_same_bits(turned.treefold.sum().values, treefold.sum(turned.values, skip_nan=True))
    assert turned.treefold.sum() != data.treefold.sum()
    for options in {}, {"weights": AREA}:
        exact = [each.treefold.mean(exact=True, **options).values for each in (data, turned)]
        assert_same_bits(*exact)


def test_weights_and_masks_are_aligned_by_name_and_label(data):
    dims = ["lat", "lon"]
    result = data.treefold.mean(dims, weights=AREA, where=WET)
    assert_as_xarray(result, DATA.where(WET).weighted(AREA).mean(dims))
    assert_as_xarray(data.treefold.sum(dims, weights=AREA), DATA.weighted(AREA).sum(dims))

    wider = AREA.reindex(lat=[90, *LAT[::-1]]).T.chunk(lat=4)
    again = DATA.treefold.mean(dims[::-1], weights=wider, where=WET.sortby("lon", ascending=False))
    assert_same_bits(again.values, result.values)


def test_the_bits_and_range_of_a_weighted_mean(data):
    x, area = DATA.values, np.float32(AREA.values.T)
    counted = {"axis": (1, 2), "where": ~np.isnan(x), "dtype": "float64"}
    expected = treefold.dot(x, area, **counted) / treefold.dot(np.ones_like(x), area, **counted)
    large = (data * np.float32(2.0**100)).treefold
    result = large.mean(["lat", "lon"], weights=AREA.astype("float32") * 2.0**100)
    assert_same_bits(result.values, np.float32(expected * 2.0**100))
    assert_same_bits(data.treefold.mean(weights=AREA * 0).values, np.float64("nan"))


def test_a_weighted_mean_is_converted_as_a_plain_one_is(data):
    assert_same_bits(data.treefold.mean(weights=AREA * 0, dtype="int32").values, np.int32(0))
    large = (data + 1000).treefold
    assert_same_bits(large.mean(weights=AREA, dtype="int8").values, np.int8(127))


def test_weights_of_a_type_that_numpy_cannot_promote(data):
    narrow = data.astype(need("ml_dtypes").bfloat16)
    days = DATA.time.dt.days_in_month
    expected = narrow.astype("float64").treefold.mean("time", weights=days)
    assert_same_bits(narrow.treefold.mean("time", weights=days).values, expected.values)


def test_a_mask_may_add_a_dimension(data):
    regions = xr.concat([WET, ~WET], xr.DataArray(["sea", "land"], dims="region"))
    result = data.treefold.mean(["lat", "lon"], where=regions)
    assert_as_xarray(result, DATA.where(regions).mean(["lat", "lon"]))
    first = data.isel(time=0).treefold.mean("lat", where=DATA > 0)  # Its `time` is a scalar.
    expected = DATA.isel(time=0, drop=True).where(DATA > 0).mean("lat")
    assert_as_xarray(first, expected)


def test_a_dataset(data):
    dataset = xr.Dataset(
        {"heat": data, "co2": ("time", np.arange(8)), "zonal": ("lat", LAT), "area": AREA},
        attrs={"title": "run"},
    )
    labelled = dataset.assign(names=("lat", list("abcde")))
    result = labelled.treefold.mean(["lat", "lon"], weights=AREA)
    expected = dataset.weighted(AREA).mean(["lat", "lon"]).assign(co2=dataset.co2)
    assert_as_xarray(result, expected)
    assert (list(result), result.attrs) == (list(dataset), dataset.attrs)
    assert_as_xarray(labelled.treefold.max("lat"), dataset.max("lat"))
    with pytest.raises(TypeError, match="the variable 'waves'"):
        dataset.assign(waves=AREA * 1j).treefold.sum()
    by_month = dataset[["heat", "co2"]]
    assert_as_xarray(
        by_month.treefold.groupby("time.month").mean(), by_month.groupby("time.month").mean()
    )


def test_a_group_has_the_bits_of_its_elements_alone(data):
    days = xr.DataArray(np.arange(1.0, 9), {"time": TIME})
    result = data.treefold.groupby("time.month").mean(weights=days)
    assert (result.chunks is None) == (data.chunks is None)
    assert_as_xarray(
        result, DATA.groupby("time.month").map(lambda g: g.weighted(days).mean("time"))
    )
    february = DATA.sel(time="2001-02").treefold.mean("time", weights=days)
    assert_same_bits(result.sel(month=2).values, february.values)


def test_kinds_of_group(data):
    basin = (AREA * 2).astype(int).rename("basin")
    for split, dim in [
        (lambda x: x.resample(time="MS"), None),
        (lambda x: x.groupby("time.season"), ...),
        (lambda x: x.groupby_bins("lat", [-90, -10, 90]), ["lat", "lon"]),
        (lambda x: x.groupby(basin), None),
    ]:
        assert_as_xarray(split(data.treefold).mean(dim), split(DATA).mean(dim))
    weighted = data.treefold.groupby(basin).mean(weights=AREA).sel(basin=1, drop=True)
    assert_as_xarray(weighted, DATA.where(basin == 1).weighted(AREA).mean(["lat", "lon"]))
    with pytest.raises(ValueError, match=r"also lie along \['lon'\]"):
        data.treefold.groupby(basin).mean("lat")


@pytest.mark.parametrize(
    ("error", "words", "op", "keywords"),
    [
        (ValueError, "no dimension 'depth'", "sum", {"dim": "depth"}),
        (TypeError, "must be a DataArray", "sum", {"weights": AREA.values}),
        (ValueError, "nothing at lat = -60", "mean", {"weights": AREA[:, 1:]}),
        (ValueError, "labels are float32", "sum", {"where": WET.assign_coords(lon=LON_32)}),
        (ValueError, "length of 1 along 'lat'", "sum", {"where": WET[:, :1].drop_vars("lat")}),
        (ValueError, "missing values", "mean", {"weights": AREA.where(WET)}),
        (TypeError, "where", "sum", {"where": AREA}),
        (TypeError, "only sum and mean", "var", {"weights": AREA}),
        (TypeError, "`dim`", "sum", {"axis": 0}),
        (ValueError, "choose from", "softmax", {}),
    ],
)
def test_errors(error, words, op, keywords):
    with pytest.raises(error, match=words):
        DATA.treefold.reduce(op, **keywords)
