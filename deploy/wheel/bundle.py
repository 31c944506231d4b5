"""bundle.py WORK OUTPUT: puts its libraries and their licences into the wheel in WORK/plain.

auditwheel would leave libstdc++ and zlib to the system, where an old one has no C++20.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

GLIBC = (2, 17)
GLIBC_LIBRARY = re.compile(r"(ld-linux.*|linux-vdso|lib(c|dl|m|pthread|resolv|rt))\.so\.\d")
# Many clusters give a home folder little room.
MOST_BYTES = 30_000_000

# The headers of glibc and of Linux, whose code is not bundled.
SYSTEM_PACKAGES = ("sysroot_", "kernel-headers_")
PUBLIC_DOMAIN = ("Unlicense", "blessing")
NOTICE = """\
Steelyard's programs hold code of these packages, whose licences are in the folders here.
Unless another source is named, they are conda-forge's, and its recipes lead to their source code.
The shared libraries are in steelyard_programs/lib, where they may be replaced.
"""


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(programs: list[Path], folder: Path) -> dict[str, Path]:
    """All but glibc's, by the names that the loader asks for. They must lie in `folder`."""
    found = re.findall(r"^\t(\S+)(?: => (\S+))?", run("ldd", *programs), re.MULTILINE)
    libraries = {
        name: Path(path or name).resolve()
        for name, path in found
        if not GLIBC_LIBRARY.match(Path(name).name)
    }
    if strays := [name for name, path in libraries.items() if not path.is_relative_to(folder)]:
        sys.exit(f"These libraries are not in {folder}: {', '.join(strays)}")
    return libraries


def make_portable(binary: Path, tools: Path) -> None:
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", run("readelf", "--version-info", binary))
    if any((int(major), int(minor)) > GLIBC for major, minor in versions):
        sys.exit(f"{binary.name} needs a glibc newer than {GLIBC[0]}.{GLIBC[1]}.")
    run("strip", binary)
    # A library that has no name of its own is asked for by its path.
    for needed in run("patchelf", "--print-needed", binary).splitlines():
        if "/" in needed:
            run("patchelf", "--replace-needed", needed, Path(needed).name, binary)
    # RPATH comes before LD_LIBRARY_PATH, where a cluster's modules put their own libstdc++.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", binary)
    # conda writes its prefix into libraries, and OpenSSL would load settings and code from there.
    # On another machine anyone might own that path, so it becomes one that cannot exist.
    prefix = bytes(tools)
    binary.write_bytes(binary.read_bytes().replace(prefix, b"/dev/null/".ljust(len(prefix), b"_")))


def headers_read(build: Path) -> set[Path]:
    lines = set(run("ninja", "-C", build, "-t", "deps").splitlines())
    return {(build / line.strip()).resolve() for line in lines if line.startswith(" ")}


def licence_texts(package: dict[str, Any]) -> list[Path]:
    unpacked = Path(package["link"]["source"])
    return sorted(path for path in unpacked.glob("info/licenses/**/*") if path.is_file())


def copy_licences(work: Path, used: set[Path], folder: Path) -> None:
    """Of Debian's few packages, and of each of conda's that has a file in `used`."""
    tools = work / "tools"
    packages = [json.loads(path.read_text()) for path in sorted(tools.glob("conda-meta/*.json"))]
    # GCC's packages bring only the exception to their licence. The linker's has the licence.
    linker = next(package for package in packages if package["name"].startswith("ld_impl"))
    of_gcc = [text for text in licence_texts(linker) if text.name == "COPYING3"]
    of_gcc.append(tools / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION")

    notice = [NOTICE]
    for package in packages:
        name, licence = package["name"], package["license"]
        files = (tools / file for file in package["files"])
        if name.startswith(SYSTEM_PACKAGES) or used.isdisjoint(files):
            continue
        notice.append(f"{name} {package['version']} {package['build']}: {licence}")
        texts = of_gcc if "GCC-exception" in licence else licence_texts(package)
        if not texts and licence not in PUBLIC_DOMAIN:
            sys.exit(f"The wheel has code of {name}, which brings no licence.")
        for text in texts:
            (folder / name).mkdir(exist_ok=True)
            # A package may have several of one name.
            with (folder / name / text.name).open("ab") as copy:
                copy.write(text.read_bytes())
    for text in sorted(work.glob("debian/usr/share/doc/*/copyright")):
        notice.append(f"{text.parent.name}: from Debian 12")
        (folder / text.parent.name).mkdir()
        shutil.copyfile(text, folder / text.parent.name / text.name)
    (folder / "NOTICE").write_text("\n".join(notice) + "\n")


def bundle(work: Path, tree: Path) -> None:
    tools, programs = work / "tools", tree / "steelyard_programs"
    libraries = libraries_of(sorted(programs.glob("bin/*")), tools)
    (programs / "lib").mkdir()
    for name, path in libraries.items():
        shutil.copy(path, programs / "lib" / Path(name).name)
    for binary in programs.glob("*/*"):
        make_portable(binary, tools)
    # Now they must start, with nothing from outside.
    for program in programs.glob("bin/*"):
        libraries_of([program], programs)
        run(program, "--version")
    (licences,) = tree.glob("*.dist-info/licenses")
    copy_licences(work, {*libraries.values(), *headers_read(work / "cmake")}, licences)


def main(work: Path, output: Path) -> None:
    wheel = (sys.executable, "-m", "wheel")
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        run(*wheel, "unpack", "--dest", scratch, *work.glob("plain/*.whl"))
        (tree,) = Path(scratch).iterdir()
        bundle(work, tree)
        (metadata,) = tree.glob("*.dist-info/WHEEL")
        tag = f"Tag: py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
        metadata.write_text(re.sub("Tag: .*", tag, metadata.read_text()))
        run(*wheel, "pack", "--dest-dir", output, tree)
    (result,) = output.glob("steelyard-*.whl")
    print(f"{result}: {result.stat().st_size / 1e6:.1f} MB")
    if result.stat().st_size > MOST_BYTES:
        sys.exit(f"That is over {MOST_BYTES / 1e6:.0f} MB: see which libraries have joined it.")


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
