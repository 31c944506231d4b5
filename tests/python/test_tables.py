import numpy as np
import pandas as pd
import pytest

import steelyard as sy


def line_model(points):
    return {
        "tables": {"points": points},
        "parameters": {"b": {"prior": "normal(0, 3)", "start": np.float64(1)}, "a": "normal(0, 3)"},
        "terms": {
            "line": {
                "kind": "rows",
                "data": "points",
                "log_density": "normal_lpdf(y, a + b * x, 0.5)",
            }
        },
    }


FORMS = {
    "path": lambda line: line.data,
    "glob": lambda line: str(line.data.parent / "l*.csv"),
    "columns": lambda line: {"x": list(line.x), "y": line.y.astype(">f8")},
    "frame": lambda line: pd.DataFrame({"y": line.y, "note": "text", "x": line.x}),
    "records": lambda line: np.rec.fromarrays([line.x, line.y], names="x,y"),
    "array": lambda line: {"file": np.column_stack([line.y, line.x]), "names": ["y", "x"]},
    "where": lambda line: {
        "file": {"x": [*line.x, 0], "y": [*line.y, None], "kind": ['"é"'] * 20 + [None]},
        "where": "isfinite(y)",
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(server, line, form):
    model = server.model(line_model(FORMS[form](line)))
    assert model.parameter_names == ["b", "a"]
    assert model.log_likelihood([2, 1]) == pytest.approx(line.log_likelihood([2, 1]), rel=1e-12)


def test_a_table_of_a_model_file_is_replaced_and_keeps_its_cut(server, line):
    line.edit('"line.csv"', '{ file = "absent.csv", where = "x < 10" }')
    rows = {"x": [*line.x, 11], "y": [*line.y, 0]}
    model = server.model(line.path, tables={"points": rows}, fixed={"a": 1})
    assert model.log_likelihood([2]) == pytest.approx(line.log_likelihood([2, 1]))
    for source in (line.path, line_model(rows)):
        with pytest.raises(sy.BadInput, match="no table 'pionts', only points"):
            server.model(source, tables={"pionts": rows})


@pytest.mark.parametrize(
    "column", [np.ma.array([1, 2], mask=[False, True]), pd.array([1, None], dtype="Int64")]
)
def test_a_masked_cell_is_missing_whatever_lies_under_it(server, column):
    with pytest.raises(sy.BadInput, match="row 2"):
        server.model(line_model({"x": [1, 2], "y": column}))


def test_a_matrix_in_memory(server):
    covariance = np.array([[2.0, 1.0], [1.0, 2.0]])
    term = {"kind": "gaussian", "data": "d", "y": "y", "mean": "m", "covariance": "c"}
    model = server.model(
        {
            "tables": {"d": {"y": [1, -1]}, "c": {"matrix": covariance}},
            "parameters": {"m": "flat()"},
            "terms": {"t": term},
        }
    )
    assert model.log_likelihood([0]) == pytest.approx(-1 - np.log(2 * np.pi * np.sqrt(3)))


def test_a_large_table_goes_and_comes_back_as_the_same_bits(server):
    table = {"x": np.random.default_rng(1).normal(size=700_000)}
    assert server.simulate({"tables": {"t": table}}, "t")["x"].tobytes() == table["x"].tobytes()
    names = {"name": [f"{'é' * 200}{i}" for i in range(15_000)]}
    assert server.simulate({"tables": {"t": names}}, "t")["name"].tolist() == names["name"]


def test_the_command_line_and_python_give_a_table_one_id_and_send_it_once(
    cli, line, start_server, monkeypatch
):
    address = start_server().address
    made = cli("check", line.path, "--server", address, "--json").json
    monkeypatch.delattr("steelyard._upload.Upload.send")
    with sy.connect(address) as server:
        assert server.model(line.path).id == made["id"]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ("absent.csv", r"^tables\.points: cannot read absent\.csv"),
        (np.zeros((3, 2)), "needs a name for each column"),
        ({"x": [1, 2], "y": [1]}, "'y'"),
        ({"x": np.zeros((3, 2))}, "shape"),
        ({"x": np.array([1j])}, "complex128"),
        ({"file": "a.csv", "wher": "x > 0"}, r"^tables\.points.*where"),
        ({"x": [1], "flux": [1]}, r"^terms\.line\.log_density"),
    ],
)
def test_a_fault_in_a_dict_is_named_by_its_key(server, points, message):
    with pytest.raises(sy.BadInput, match=message):
        server.model(line_model(points))


def test_a_missing_file_is_named_with_its_line(server, line):
    line.data.unlink()
    with pytest.raises(sy.BadInput, match=r"line\.toml:2: tables\.points.*line\.csv"):
        server.model(line.path)


@pytest.mark.slow
def test_an_astropy_table(server, line):
    from astropy import table, units

    rows = table.QTable({"x": [*line.x, 0] * units.day, "name": [b"a"] * 21})
    rows["y"] = table.MaskedColumn([*line.y, 5], mask=[False] * 20 + [True])
    model = server.model(line_model({"file": rows, "where": "isfinite(y) and name == 'a'"}))
    assert model.log_likelihood([2, 1]) == pytest.approx(line.log_likelihood([2, 1]))
