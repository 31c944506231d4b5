"""Folders that repeat their results, and blinded ones."""

import base64
import html
import json
import re
import shutil

import numpy as np
import pytest

import steelyard as sy

MODEL = """\
# A level, known to a part in a million.
[tables]
points = "data/*.csv"
mock = { simulate = 10, columns = ["v ~ normal(level, 0.001)"] }

[parameters]
level = { prior = "uniform(0.71, 0.93)", truth = 0.827364, start = 0.8273 }
slope = "normal(0, 1)"
noise = "uniform(1e-7, 1e-5)"

[define]
twice = "2 * level"

[derived]
doubled = "twice"
tilt = "3 * slope"

[terms.points]
kind = "gaussian"
data = "points"
y = "y"
mean = "1000 + level + slope * x"
variance = "noise^2"

[terms.mock]
kind = "rows"
data = "mock"
log_density = "normal_lpdf(v, level, 0.001)"
"""
BLIND = '[blind]\nparameters = ["level"]\nphrase = "a heron in the fog"\n'
TRUTH = 0.827364
FIXED = ["--set", "noise=3e-6"]
QUICK = ["--chains", 2, "--warmup", 150, "--draws", 150, "--seed", 3]


def write_project(folder, blind=""):
    (folder / "data").mkdir(exist_ok=True)
    x = np.linspace(-1, 1, 12)
    rows = np.column_stack([x, 1000 + TRUTH + np.random.default_rng(1).normal(0, 3e-6, 12)])
    for name, part in [("a", rows[:6]), ("b", rows[6:])]:
        np.savetxt(folder / f"data/{name}.csv", part, delimiter=",", header="x,y", comments="")
    (folder / "grid.csv").write_text("x\n0.25\n0.5\n")
    (folder / "level.toml").write_text(MODEL + blind)
    mocks = re.sub(r"^points = .*?\n|\[terms.points\].*?\n\n", "", MODEL, flags=re.DOTALL | re.M)
    (folder / "mocks.toml").write_text(mocks + blind)


def run_everything(cli, folder, *flags):
    """Every analysis, written in one folder. Returns what they printed."""

    def run(command, *words, model="level.toml"):
        done = cli(command, model, *FIXED, *words, "-o", folder, *flags, exits=None)
        assert done.code in (0, 3), done.err
        return done.out + done.err

    best = cli("optimize", "level.toml", *FIXED, "--json", exits=None).json["parameters"][0][
        "value"
    ]
    axis = f"level={best - 1.1e-5}:{best + 1.3e-5}:7"
    printed = [
        run("fit", *QUICK, "--getdist", "--start", f"level={best}"),
        run("optimize", "--objective", "ml", "--starts", 2),
        run("scan", axis, "--at", "slope=0"),
        run("profile", axis),
        run("predict", "--x", "grid.csv", "--from", folder, "--draws", 2, "--term", "points"),
        run("calibrate", "--trials", 2, *QUICK, model="mocks.toml"),
    ]
    return "\n".join(printed)


def numbers_files(folder):
    skipped = (".html", ".record.json")
    return {
        p.name: p.read_bytes()
        for p in folder.iterdir()
        if p.is_file() and not p.name.endswith(skipped)
    }


@pytest.mark.filterwarnings("ignore::steelyard.FailedChecksWarning")
def test_every_analysis_repeats_without_its_model_file(cli, server, tmp_path):
    write_project(tmp_path)
    run_everything(cli, "out")
    cli("fit", "level.toml", *QUICK, "-o", "other", exits=None)
    cli("compare", "out", "other", "-o", "out", exits=None)
    for name in ("level.toml", "mocks.toml"):
        (tmp_path / name).unlink()
    (tmp_path / "data/c.csv").write_text("x,y\n0,0\n")
    assert (tmp_path / "out/fit.model.toml").read_text() == MODEL
    assert json.loads((tmp_path / "out/fit.record.json").read_text())["fixed"] == {"noise": 3e-6}

    again = cli("rerun", "out", "-o", "again", "--threads", 1, exits=None)
    assert again.err.count("has the same bits") == 7, again.err
    assert numbers_files(tmp_path / "again") == numbers_files(tmp_path / "out")

    results = server.rerun(tmp_path / "out")
    for name, result in results.items():
        result.save(tmp_path / "python", **({"getdist": True} if name == "fit" else {}))
    theirs, ours = numbers_files(tmp_path / "out"), numbers_files(tmp_path / "python")
    assert theirs.keys() == ours.keys()
    assert {name for name in ours if ours[name] != theirs[name]} <= {"optimum.json", "trials.json"}
    assert cli("rerun", "python", exits=None).err.count("has the same bits") == 6


def test_what_has_changed_is_named(cli, line, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for path in (line.path, line.data):
        shutil.move(path, project)
    cli("scan", project / "line.toml", "b=0:4:3", "--at", "a=1", "-o", project / "out")
    out = project.rename(tmp_path / "moved") / "out"
    assert "same bits" in cli("rerun", out).err
    assert "is blinded" in cli("unblind", out, exits=2).err

    for path, old, new, code, cause in [
        (out / "scan.record.json", '"a": 1', '"a": 2', 3, "has changed, in scan.csv"),
        (out.parent / "line.csv", "x,y", "y,x", 2, "the table 'points' has changed"),
        (out / "scan.model.toml", "0.5", "0.6", 2, "the model has changed"),
        (out / "scan.record.json", "{", "[", 2, "is damaged"),
    ]:
        path.write_text(path.read_text().replace(old, new, 1))
        assert cause in cli("rerun", out, exits=code).err
    assert "holds no" in cli("rerun", tmp_path, exits=2).err


def test_a_table_in_memory_is_given_again(server, line, tmp_path):
    table = {"x": line.x, "y": line.y}
    fit = server.model(line.path, tables={"points": table}).fit(start={"a": 1})
    fit.save(tmp_path / "out")
    again = server.rerun(tmp_path / "out", tables={"points": table})["fit"]
    assert np.array_equal(again.draws["a"], fit.draws["a"])
    with pytest.raises(sy.BadInput, match="'points': give it"):
        server.rerun(tmp_path / "out")
    with pytest.raises(sy.BadInput, match="'points' has changed"):
        server.rerun(tmp_path / "out", tables={"points": table | {"y": -line.y}})


def numbers_in(text):
    """Those that are written out, and those that a page packs."""
    text = html.unescape(text)
    if pages := re.findall(r'<script id="content".*?</script>', text, re.DOTALL):
        text = re.sub(r"<!doctype html>.*</html>", "", text, flags=re.DOTALL) + "".join(pages)
    packed = re.compile(r'\{"float32":"([^"]*)","offset":([^,]*),"scale":([^}]*)\}')
    arrays = [
        float(offset) + float(scale) * np.frombuffer(base64.b64decode(data), "<f4").astype(float)
        for data, offset, scale in packed.findall(text)
    ]
    written = re.findall(r"\d+\.\d+(?:e[-+]?\d+)?", packed.sub("", text))
    return np.concatenate([np.array(written, dtype=float), *arrays])


def secrets_in(text, offset):
    numbers = numbers_in(text)
    near = {"value": (TRUTH, 4e-6), "derived": (2 * TRUTH, 8e-6)}
    near |= {f"bound {bound}": (abs(bound + offset), 1e-9) for bound in (0.71, 0.93)}
    near |= {"truth": (abs(TRUTH + offset), 1e-10), "offset": (abs(offset), 1e-9)}
    # Of many random numbers, a few lie near any value.
    allowed = {
        name: int(numbers.size > 1000 and within > 1e-8) for name, (_, within) in near.items()
    }
    return {
        name
        for name, (at, within) in near.items()
        if (np.abs(numbers - at) < within).sum() > allowed[name]
    }


@pytest.mark.filterwarnings("ignore::steelyard.FailedChecksWarning")
def test_no_output_shows_a_blinded_value_until_it_is_unblinded(cli, server, tmp_path):
    write_project(tmp_path)
    true_best = cli("optimize", "level.toml", *FIXED, "--json", exits=None).json["parameters"][0]
    write_project(tmp_path, BLIND)
    model = server.model(tmp_path / "level.toml", fixed={"noise": 3e-6})
    optimum = model.optimize()
    offset = optimum.point["level"] - true_best["value"]
    assert abs(offset) > 0.01 and optimum.parameters["level"].sd == true_best["sd"]
    assert model.log_prior([TRUTH, 0]) > -np.inf

    outputs = {"text": run_everything(cli, "out"), "json": run_everything(cli, "twin", "--json")}
    outputs["compare"] = cli("compare", "out", "twin", "-o", "both", exits=None).out
    outputs["check"] = cli("check", "level.toml", "--json").out + cli("check", "level.toml").out
    for path in [*(tmp_path / "out").iterdir(), *(tmp_path / "both").iterdir()]:
        if not path.name.endswith(".model.toml"):
            outputs[path.name] = path.read_text()
    fit = model.fit(start=optimum, draws=150)
    shown = optimum.point["level"]
    axis = {"level": (shown - 1.1e-5, shown + 1.3e-5, 5)}
    predicted = model.predict({"x": [0.0]}, at=optimum, term="points")
    for result in [
        optimum,
        fit,
        model.profile(axis),
        model.scan(axis, optimum),
        predicted,
        server.compare([fit, fit]),
    ]:
        frame = result.to_dataframe().to_csv()
        outputs[type(result).__name__] = f"{result!r} {result._repr_html_()} {frame}"
    outputs["draws"] = fit.to_dataframe(draws=True).to_csv()
    listed = [info for info in server.models() if info.id == model.id]
    outputs["run"] = f"{server.run(fit.run.id).status()} {model.info} {listed}"
    assert {
        name: found for name, text in outputs.items() if (found := secrets_in(text, offset))
    } == {}

    assert fit.draws.keys() == {"level", "slope", "tilt"}
    assert fit.parameters["level"].mean == pytest.approx(TRUTH + offset, abs=4e-6)
    for prediction in (predicted, model.predict({"x": [0.0]}, fit=fit, term="points")):
        assert prediction["mean"] == pytest.approx([1000 + TRUTH], abs=4e-6)
    refused = cli("predict", "level.toml", "--from", "out", *FIXED, "--formula", "twice", exits=2)
    assert "blinded" in refused.err

    write_project(tmp_path)
    assert "blinded" in cli("predict", "level.toml", *FIXED, "--from", "out", exits=2).err
    start = ["--start", f"level={optimum.point['level'] - offset}"]
    cli("fit", "level.toml", *FIXED, *QUICK, *start, "-o", "plain", exits=None)
    assert "alike" in cli("compare", "plain", "out", exits=2).err

    before = (tmp_path / "out/prediction.csv").read_text()
    cli("unblind", "out", exits=None)
    assert numbers_in((tmp_path / "out/prediction.csv").read_text()) == pytest.approx(
        numbers_in(before)
    )
    for name in ["summary.json", "chain_1.csv", "report.html", "optimum.json", "profile.json"]:
        assert "value" in secrets_in((tmp_path / "out" / name).read_text(), offset)
    true, blinded = (
        json.loads((tmp_path / name / "summary.json").read_text())["parameters"]
        for name in ("out", "twin")
    )
    assert [row["name"] for row in true] == ["level", "slope", "doubled", "tilt"]
    assert true[0]["mean"] == pytest.approx(blinded[0]["mean"] - offset, abs=1e-14)
    assert true[0]["sd"] == blinded[0]["sd"] and true[0]["truth"] == TRUTH


@pytest.mark.filterwarnings("ignore::steelyard.CautionWarning")
def test_a_prediction_that_is_a_blinded_value_is_blank(server, line):
    term = {"kind": "gaussian", "data": "d", "y": "y", "mean": "a + b * x", "variance": 0.25}
    model = server.model(
        {
            "blind": {"parameters": ["a"], "phrase": "fog"},
            "tables": {"d": line.data},
            "parameters": dict.fromkeys("ba", "normal(0, 3)"),
            "terms": {"t": term},
        }
    )
    for where in ({"at": model.optimize()}, {"fit": model.fit()}):
        medians = model.predict({"x": [0, 2]}, **where)["median"]
        assert medians == pytest.approx([np.nan, line.mean @ [2, 1]], abs=0.03, nan_ok=True)


def test_a_blinded_bound_is_not_told(cli, tmp_path):
    (tmp_path / "m.toml").write_text(f"""{BLIND}
        [parameters]
        level = "uniform(0.71, 0.93)"
        [terms.t]
        kind = "rows"
        log_density = "normal_lpdf(level, 0.7, 0.01)"
    """)
    optimum = cli("optimize", "m.toml", "--json")
    assert "0.71" not in optimum.out and optimum.json["parameters"][0]["value"] == "NaN"
    assert cli("profile", "m.toml", "level=0:2:3", "--json").json["intervals"][0]["low"] == "NaN"
    for old, new, cause in [
        ('["level"]', '["levle"]', "did you mean 'level'"),
        ("phrase", "#", "phrase"),
    ]:
        (tmp_path / "bad.toml").write_text((tmp_path / "m.toml").read_text().replace(old, new))
        assert cause in cli("check", "bad.toml", exits=2).err
