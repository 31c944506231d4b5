"""The two Python packages: the client alone, and the one with the programs inside."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import tomllib

import steelyard as sy

FIT = """
import steelyard as sy
with sy.connect() as server:
    assert server.model("hubble.toml").fit().ok
"""


def test_they_differ_only_in_the_programs(root):
    full, client = (
        tomllib.loads((root / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "client/python")
    )
    assert client["version"] == f"{sy.__version__}+client"
    for key in ("name", "requires-python", "optional-dependencies"):
        assert client[key] == full[key]


def test_a_bundled_server_comes_before_the_path(programs, tmp_path):
    shutil.copytree(os.path.dirname(sy.__file__), tmp_path / "steelyard")
    (tmp_path / "steelyard_programs").mkdir()
    (tmp_path / "steelyard_programs/bin").symlink_to(programs)
    (tmp_path / "steelyard-server").symlink_to(shutil.which("false"))
    connect = [sys.executable, "-c", "import steelyard; steelyard.connect().close()"]
    subprocess.run(connect, cwd=tmp_path, env={**os.environ, "PATH": str(tmp_path)}, check=True)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs Debian")
def test_a_build_by_pip_names_just_the_missing_packages(root, tmp_path):
    shutil.copytree(root / "cmake", tmp_path / "cmake")
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/packages-build.txt").write_text(
        "no-such-a\ng++\nlibeigen3-dev\nno-such-b\n"
    )
    (tmp_path / "scripts/packages-x86.txt").write_text("zlib1g-dev\n")
    check = ["cmake", "-P", "cmake/NameMissingPackages.cmake"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "--no-install-recommends no-such-a no-such-b\n" in done.stderr


@pytest.mark.slow
def test_the_wheel_installs_and_fits(root, tmp_path):
    wheels = list(root.glob("build/steelyard-*.whl"))
    if not wheels:
        pytest.skip("needs `./run wheel`")
    (wheel,) = wheels
    assert any(name.endswith("libgrpc/LICENSE") for name in zipfile.ZipFile(wheel).namelist())
    programs = tmp_path / "an environment/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    for words in (
        ["python", "-m", "pip", "install", "--quiet", wheel],
        ["steelyard", "example", "hubble"],
        ["steelyard", "fit", "hubble.toml"],
        ["python", "-c", FIT],
    ):
        environment = {**os.environ, "PATH": os.defpath, "PYTHONPATH": ""}
        subprocess.run([programs / words[0], *words[1:]], cwd=tmp_path, env=environment, check=True)
