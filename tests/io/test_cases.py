"""Files that are easily misread, as models see them. tables/formats_test.cc has their cells."""

import datetime

import numpy as np
import pandas as pd
import pytest

import steelyard as sy

LONG = 1237648720693755918


@pytest.fixture
def cases(root):
    return root / "tests/io/data/cases"


def rows_model(server, table, density, parameter="flat()"):
    term = {"kind": "rows", "data": "t", "log_density": density}
    return server.model(
        {"tables": {"t": table}, "parameters": {"m": parameter}, "terms": {"t": term}}
    )


def grouped(server, table, density="y * m[id]"):
    return rows_model(server, table, density, {"prior": "flat()", "by": "id"})


def sums_by_group(model):
    gradient = model.log_likelihood_and_gradient(np.zeros(len(model.parameter_names)))[1]
    return dict(zip(model.parameter_names, gradient, strict=True))


def kept(server, table, where):
    return server.simulate({"tables": {"t": {"file": table, "where": where}}}, "t")["y"].tolist()


@pytest.mark.parametrize("as_frame", [False, True])
def test_identifiers_are_groups_named_as_in_the_file(server, cases, as_frame):
    long, text = cases / "long_ids.csv", cases / "text_ids.csv"
    if as_frame:
        long, text = pd.read_csv(long), pd.read_csv(text, dtype={"id": str})
    assert sums_by_group(grouped(server, long)) == {f"m[{LONG}]": 1, f"m[{LONG + 1}]": 9}
    assert sums_by_group(grouped(server, text)) == {
        "m[1.1]": 1,
        "m[1.10]": 9,
        "m[007]": 1,
        "m[7]": 9,
    }


@pytest.mark.parametrize(
    "ids",
    [
        [LONG, LONG + 1, None],
        [LONG, LONG + 1, np.nan],
        pd.array([LONG, LONG + 1, None], dtype="Int64"),
        pd.Series([LONG, LONG + 1, None], dtype="UInt64"),
        pd.Series([LONG, LONG + 1, None], dtype="Int64").astype("category"),
        np.ma.array([LONG, LONG + 1, 5], mask=[False, False, True]),
    ],
)
def test_long_integers_stay_exact_beside_a_missing_one(server, ids):
    model = grouped(server, {"file": {"id": ids, "y": [1, 9, 5]}, "where": "isfinite(id)"})
    assert sums_by_group(model) == {f"m[{LONG}]": 1, f"m[{LONG + 1}]": 9}


def test_identifiers_are_compared_exactly(server, cases):
    long, text = cases / "long_ids.csv", cases / "text_ids.csv"
    assert kept(server, long, f"id == {LONG + 1}") == kept(server, long, f"'{LONG}' != id") == [9]
    assert kept(server, long, f"id == {LONG + 2}") == []
    assert kept(server, text, "id == '7'") == kept(server, text, "id == '1.10'") == [9]
    assert kept(server, text, "id == 007") == [1]
    with pytest.raises(sy.BadInput, match="both '007' and '7'"):
        kept(server, text, "id == 7")
    assert kept(server, {"month": ["01", "02"], "y": [1, 9]}, "month == 2") == [9]
    pairs = {"id": [LONG, LONG + 1], "host": [LONG + 1, LONG + 1], "y": [1, 9]}
    assert kept(server, pairs, "id == host") == [9]


def test_a_member_is_picked_by_its_identifier(server, cases):
    one = grouped(server, cases / "long_ids.csv", f"y * m[{LONG + 1}] + 0 * m[id]")
    assert list(sums_by_group(one).values()) == [0, 10]
    months = grouped(server, {"id": ["01", "02"], "y": [1, 9]}, "y * m[2] + 0 * m[id]")
    assert sums_by_group(months) == {"m[01]": 0, "m[02]": 10}


@pytest.mark.parametrize("ids", [[LONG, LONG + 1], ["007", "7"]])
def test_axes_strata_and_mocks_tell_identifiers_apart(server, ids):
    x = np.random.default_rng(1).normal(size=400)
    rows = {"id": ids * 200, "x": x}

    def model(**keys):
        term = {"data": "d", "bank": "b", "log_density": "normal_lpdf(x, m, 1)"}
        term |= {"log_proposal": "normal_lpdf(x, 0, 1)", **keys}
        parameters = {"m": {"prior": "normal(0, 1)", "truth": 0}}
        return server.model(
            {"tables": {"d": rows, "b": rows}, "parameters": parameters, "terms": {"t": term}}
        )

    assert model(kind="binned", axes=["id"]).info.terms[0].bins == 2
    assert model(kind="unbinned", strata=["id"]).info.terms[0].bins == 2
    with pytest.warns(sy.FailedChecksWarning):
        mocks = model(kind="unbinned").calibrate(split_bank_by="id", warmup=20, draws=10)
    assert len(mocks.trials) == 2


@pytest.mark.parametrize("name", ["mask_columns.ecsv", "mask_columns.fits"])
def test_a_masked_cell_is_not_fitted(server, cases, name):
    with pytest.raises(sy.BadInput, match="'flux' is empty"):
        rows_model(server, cases / name, "m * flux")
    cut = rows_model(server, {"file": cases / name, "where": "isfinite(flux)"}, "m * flux")
    assert cut.log_likelihood([1]) == 4


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_cut_on_another_encoding_is_an_error(server, cases, as_bytes):
    table = {"site": [b"N\xeemes", b"Lille"], "T": [10, 20]} if as_bytes else cases / "latin1.csv"
    with pytest.raises(sy.BadInput, match="UTF-8"):
        rows_model(server, {"file": table, "where": "site != 'Nîmes'"}, "m * T")
    assert rows_model(server, table, "m * T").log_likelihood([0]) == 0


def test_both_clients_pass_on_hdu(cases, cli, start_server, tmp_path, monkeypatch):
    (tmp_path / "m.toml").write_text(f"""
    tables.t = {{ file = "{cases / "two_tables.fits"}", hdu = 2 }}
    tables.c = {{ matrix = "{cases}/../survey.npz", key = "cov", packed = "upper", inverse = true }}
    parameters.m = "flat()"
    terms.t = {{ kind = "rows", data = "t", log_density = "m * y" }}
    """)
    address = start_server().address
    made = cli("check", "m.toml", "--server", address, "--json").json
    monkeypatch.delattr("steelyard._upload.Upload.send")
    with sy.connect(address) as server:
        assert server.model(tmp_path / "m.toml").id == made["id"]


@pytest.mark.parametrize("in_memory", [False, True])
def test_an_inverse_is_inverted_before_rows_are_cut(server, tmp_path, in_memory):
    from scipy.stats import multivariate_normal

    random = np.random.default_rng(2)
    covariance = np.cov(random.normal(size=(6, 12)))
    y = random.normal(size=6)
    packed = np.linalg.inv(covariance)[np.tril_indices(6)]
    np.savez(tmp_path / "c.npz", cov=packed)
    matrix = {
        "matrix": packed if in_memory else tmp_path / "c.npz",
        "packed": "lower",
        "inverse": True,
    }
    model = server.model(
        {
            "tables": {"d": {"file": {"y": y, "i": range(6)}, "where": "i >= 2"}, "c": matrix},
            "parameters": {"m": "flat()"},
            "terms": {
                "t": {"kind": "gaussian", "data": "d", "y": "y", "mean": "m", "covariance": "c"}
            },
        }
    )
    expected = multivariate_normal.logpdf(y[2:], cov=covariance[2:, 2:])
    assert model.log_likelihood([0]) == pytest.approx(expected, rel=1e-10)


def test_added_columns_are_read_like_any_other(server, cases):
    table = {
        "file": cases / "long_ids.csv",
        "columns": ["star = id", "z = y^2 + row"],
        "where": "z > 1",
    }
    added = server.simulate({"tables": {"t": table}}, "t")
    assert {name: cells.tolist() for name, cells in added.items()} == {
        "id": [str(LONG + 1)],
        "y": [9],
        "star": [str(LONG + 1)],
        "z": [82],
    }
    for line, message in [("y = 1", "already a column"), ("z = m", "is free")]:
        with pytest.raises(sy.BadInput, match=message):
            rows_model(server, {**table, "columns": [line]}, "m * y")
    with pytest.raises(sy.BadInput, match=r"mask_columns\.ecsv:\d+: column 'flux'"):
        rows_model(
            server, {"file": cases / "mask_columns.ecsv", "columns": ["z = flux > 2"]}, "m * z"
        )


def test_columns_drawn_on_real_rows_can_be_calibrated(server):
    lines = ["y ~ normal(m, 1 + row / 20000)"]
    parameter = {"prior": "flat()", "truth": 3, "start": 3}

    def drawn(source):
        tables = {"t": {**source, "columns": lines, "seed": 4}}
        return server.simulate({"tables": tables, "parameters": {"m": parameter}}, "t")["y"]

    assert np.array_equal(drawn({"file": {"x": np.zeros(20_000)}}), drawn({"simulate": 20_000}))
    table = {"file": {"x": np.zeros(25)}, "columns": lines}
    trials = rows_model(server, table, "normal_lpdf(y, m, 1)", parameter).calibrate(30).trials
    assert np.std([trial.parameters[0].mean for trial in trials]) == pytest.approx(0.2, rel=0.4)


def test_a_string_that_no_row_holds_gets_a_warning(server):
    with pytest.warns(UserWarning, match="'Lille'"):
        rows_model(server, {"file": {"s": ["Lille"], "y": [1]}, "where": "s != 'Lile'"}, "m * y")


def test_a_sentinel_is_seen_only_by_cuts_and_comparisons(server, cases):
    table = cases / "sentinel.FITRES"
    with pytest.raises(sy.BadInput, match=r"sentinel\.FITRES:5.*-9"):
        rows_model(server, table, "m * HOST_LOGMASS")
    assert rows_model(server, table, "m * (HOST_LOGMASS < 0)").log_likelihood([1]) == 1
    cut = rows_model(server, {"file": table, "where": "HOST_LOGMASS > 0"}, "m * HOST_LOGMASS")
    assert cut.log_likelihood([1]) == pytest.approx(30)


DAYS = ["2024-01-01", "2024-01-09"]


def days_of(server, table, column="date"):
    added = {"file": table, "columns": [f"day = mjd({column})"], "where": "isfinite(day)"}
    return server.simulate({"tables": {"t": added}}, "t")["day"].tolist()


@pytest.mark.parametrize(
    "dates",
    [
        None,
        np.array([*DAYS, "NaT"], dtype="M8[D]"),
        pd.to_datetime([*DAYS, None]),
        pd.Series(pd.to_datetime([*DAYS, None], utc=True)).dt.tz_convert("+01:00"),
        [datetime.date.fromisoformat(day) for day in DAYS],
    ],
)
def test_dates_give_their_mjd(server, cases, dates):
    table = cases / "dates.csv" if dates is None else {"date": dates}
    assert days_of(server, table) == [60310, 60318]


@pytest.mark.slow
def test_an_astropy_time_series_loads(server):
    from astropy.time import Time
    from astropy.timeseries import TimeSeries

    times = Time([60310.123456789, 60318.5], format="mjd", scale="tdb")
    series = TimeSeries(time=times, data={"flux": [1.0, 2.0]})
    assert days_of(server, series, "time") == pytest.approx(times.mjd, abs=1e-10, rel=0)
