"""Runs what the manual shows. A page's blocks run in order, in a folder with a copy of examples/.

sh      Runs under `bash -e`, less the lines that install. `# exits 3` ends a command that must.
python  Runs, in one interpreter for the whole page.
toml    With the first line `# NAME.toml`, is written there and must pass `steelyard check`.
        Otherwise it is a fragment, which must be TOML.

`<!-- not run -->` on the line before a block leaves it out.
"""

import re
import shutil
import subprocess

import pytest
import tomllib

PAGES = [
    "README.md",
    "docs/banks.md",
    "docs/gaussian-processes.md",
    "docs/command-line.md",
    "docs/python.md",
    "docs/dark-energy.md",
    "docs/planets.md",
    "docs/publishing.md",
]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INSTALLS = re.compile(r"^(\./run|git clone|cd|pip|sudo|export PATH)\b.*$", re.MULTILINE)
EXITS = re.compile(r"\s+# exits (\d).*$", re.MULTILINE)


def run_shell(script):
    script = EXITS.sub(r" && exit 1 || test $? = \1", INSTALLS.sub("", script))
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"


@pytest.mark.filterwarnings("error::steelyard.FailedChecksWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_page_runs(root, tmp_path, monkeypatch, page):
    shutil.copytree(root / "examples", tmp_path / "examples", ignore=lambda *_: ["node_modules"])
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(shutil.which("steelyard").removesuffix("/steelyard"))
    monkeypatch.chdir(tmp_path)

    blocks = [
        (kind, text) for skip, kind, text in BLOCK.findall((root / page).read_text()) if not skip
    ]
    assert any(kind in ("sh", "python") for kind, _ in blocks), "nothing on the page runs"
    variables, models = {}, []
    for kind, text in blocks:
        if kind == "sh":
            run_shell(text)
        elif kind == "python":
            exec(compile(text, page, "exec"), variables)
        elif kind == "toml" and (named := re.match(r"# (\S+\.toml)\n", text)):
            (tmp_path / named[1]).write_text(text)
            models.append(named[1])
        elif kind == "toml":
            tomllib.loads(text)
    # At the end, since a later command may write a model's table.
    for model in models:
        run_shell(f"steelyard check {model}")
