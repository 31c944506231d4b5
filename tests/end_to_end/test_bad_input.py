"""Bad input exits 2 with the place and the cause, and the server goes on serving."""

import pytest

BINNED = """kind = "binned"
bank = "points"
log_proposal = "0"
axes = [{ on = "x * b", min = 0, max = 1, bins = 2 }]"""

# The text to replace in line.toml, its replacement, and what the message must hold.
FAULTS_IN_THE_MODEL = {
    "missing file": ("line.csv", "lime.csv", ["line.toml:2", "tables.points", "lime.csv"]),
    "empty glob": ("line.csv", "mocks/*.csv", ["line.toml:2", "no file matches mocks/*.csv"]),
    "a folder": ("line.csv", ".", ["line.toml:2", "Is a directory"]),
    "a file twice": ('"line.csv"', '{ file = ["line.csv", "l*.csv"] }', ["line.toml:2", "twice"]),
    "missing column": ("(y,", "(flux,", ["line.toml:11", "terms.line.log_density", "flux", "^"]),
    "typo": ("normal_lpdf", "normal_lpfd", ["line.toml:11", "normal_lpdf", "^"]),
    "open bracket": ("x, 0.5)", "x, 0.5", ["line.toml:11", "^"]),
    "unknown key": ("data =", "dta =", ["line.toml:10", "dta", "data"]),
    "unknown table": ('data = "points"', 'data = "point"', ["line.toml:10", "points"]),
    "bad prior": ('a = "normal(0, 3)"', 'a = "uniform(2, 1)"', ["line.toml:6", "parameters.a"]),
    "broken TOML": ("[parameters]", "[parameters", ["line.toml:4"]),
    "axis of a parameter": ('kind = "rows"', BINNED, ["line.toml:12", "axes[0]", "parameter"]),
}

FAULTS_IN_THE_COMMAND = {
    "eval line.toml --at a=1": "no value for b",
    "eval line.toml": "--points FILE",
    "eval line.toml --at a=1,b=2,c=3": "'c'",
    "eval line.toml --at a=1,b=nan": "finite number",
    "eval line.toml --at a=1,a=2": "twice",
    "eval line.toml --at 1,2": "NAME=VALUE",
    "eval line.toml --points line.csv": "no column for the parameter 'b'",
    "eval line.toml --points nothing.csv": "nothing.csv",
    "check line.toml --set \udce9=1": "not UTF-8",
    "check nothing.toml": "nothing.toml",
    "check line.csv": "line.csv:1",
    "check line.toml --set c=1": "'c'",
    "fit line.toml --draws -5": "--draws",
    "fit line.toml --seed -1": "--seed",
    "fit line.toml --sampler gibbs": "ensemble",
    "fit line.toml --drws 5": "--drws",
    "scan line.toml a=0:1": "NAME=FIRST:LAST:POINTS",
    "scan line.toml a=0:1:5": "'b'",
    "simulate line.toml point": "points",
    "simulate line.toml points -o out.fits": "CSV",
    "predict line.toml --from .": "chain_1.csv",
    "calibrate line.toml": "--trials",
    "diagnose nothing.csv": "nothing.csv",
    "runs show 0123456789abcdef": "0123456789abcdef",
    "frobnicate": "frobnicate",
}


@pytest.fixture
def refused(cli, line, start_server):
    """Runs a command that must be refused, and afterwards checks that the server is well."""
    server = start_server()

    def run(*words):
        result = cli("--server", server.address, *words, exits=2)
        assert result.out == ""
        return result.err

    yield run
    line.path.write_text(line.text)
    line.data.write_text("x,y\n0,1\n")
    assert cli("check", line.path, "--server", server.address, "--json").json["id"]


def test_faults_in_the_model(refused, line):
    for fault, (old, new, expected) in FAULTS_IN_THE_MODEL.items():
        line.path.write_text(line.text)
        line.edit(old, new)
        message = refused("fit", "line.toml")
        assert all(piece in message for piece in expected), f"{fault}: {message}"
    assert not (line.path.parent / "results").exists()


def test_faults_in_the_command(refused):
    for command, expected in FAULTS_IN_THE_COMMAND.items():
        assert expected in refused(*command.split()), command


@pytest.mark.parametrize("cell", ["nan", "", "#DIV/0!"])
def test_a_cell_without_a_number(refused, line, tmp_path, cell):
    (tmp_path / "points.csv").write_text(f"a,b\n1,2\n1,{cell}\n")
    assert "points.csv row 2: the column 'b'" in refused(
        "eval", line.path, "--points", "points.csv"
    )
    line.data.write_text(f"x,y\n0,1\n1,{cell}\n2,5\n")
    message = refused("fit", line.path)
    assert "line.csv:3" in message and "'y'" in message


@pytest.mark.parametrize("command", ["runs list", "fit line.toml --detach"])
def test_what_needs_a_shared_server_says_so(cli, line, command):
    assert "--server" in cli(*command.split(), exits=2).err


def test_a_table_of_no_points(refused, tmp_path):
    (tmp_path / "points.csv").write_text("a,b\n")
    assert "no rows" in refused("eval", "line.toml", "--points", "points.csv")


def test_a_file_name_that_is_not_utf8(refused, line):
    line.data.with_name("l\udce9.csv").write_text("x,y\n0,1\n")
    line.edit("line.csv", "l*.csv")
    assert "'l\\xe9.csv' is not UTF-8" in refused("check", "line.toml")


def test_more_threads_than_a_private_server_takes(cli, line):
    assert "--threads" in cli("check", line.path, "--threads", 10**6, exits=2).err


def test_every_command_has_help_with_examples(cli):
    listing = cli("--help").out.partition("Subcommands:\n")[2].partition("\n\n")[0]
    commands = [row.split()[0] for row in listing.splitlines()]
    assert len(commands) >= 13
    for command in commands:
        assert f"Examples:\n  steelyard {command}" in cli(command, "--help").out
