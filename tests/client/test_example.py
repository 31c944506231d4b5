"""`steelyard example`."""

import os
import shlex


def test_every_model_and_script_is_written_out_whole(root, cli, tmp_path):
    shipped = [*root.glob("examples/**/*.toml"), *root.glob("examples/samplers/*.py")]
    listed = cli("example", "--json").json
    assert sorted(listed) == sorted(path.stem for path in shipped)
    assert listed["feature"] == "A Gaussian dip on top of correlated noise"
    assert all(20 < len(about) < 120 for about in listed.values()), listed
    for path in shipped:
        files = cli("example", path.stem, "-o", path.stem, "--json").json["files"]
        assert sorted(files) == sorted(f"{path.stem}/{n}" for n in os.listdir(tmp_path / path.stem))
        for file in (tmp_path / name for name in files):
            assert file.read_bytes() == path.with_name(file.name).read_bytes()
        (model,) = (name for name in files if name.endswith(".toml"))
        cli("check", model)


def test_the_command_that_it_suggests_runs(cli):
    out = cli("example", "hubble.toml", "-o", "it's a folder").out
    program, *words = shlex.split(out.partition("Run: ")[2])
    assert program == "steelyard"
    assert cli(*words).out.startswith("OK")


def test_it_needs_no_server(cli):
    environment = {**os.environ, "STEELYARD_SERVER": "unix:/dev/null/socket"}
    assert "toy_binned" in cli("example", env=environment).out


def test_it_never_replaces_what_was_edited(cli, tmp_path):
    cli("example", "feature")
    cli("example", "feature")
    (tmp_path / "feature.toml").unlink()
    (tmp_path / "feature.csv").write_text("mine")
    assert "feature.csv exists" in cli("example", "feature", exits=2).err
    assert os.listdir(tmp_path) == ["feature.csv"]
    assert (tmp_path / "feature.csv").read_text() == "mine"


def test_an_unknown_name_is_bad_input(cli, tmp_path):
    for name in ("toi", "feature.csv", "../toy"):
        assert "`steelyard example` lists them" in cli("example", name, exits=2).err
    assert not os.listdir(tmp_path)
