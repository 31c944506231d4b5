"""Finding the files that a model names, and writing those that the server sends."""

import glob
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, groupby
from pathlib import Path

from steelyard.errors import BadInput, Error
from steelyard.v1.table_pb2 import FileChunk

PathLike = str | os.PathLike[str]


def find_files(folder: Path, pattern: PathLike) -> list[Path]:
    """The files that a path or glob names, in order. A file that has the very name is no glob."""
    pattern = os.path.expanduser(pattern)
    path = folder / pattern
    if path.exists():
        return [path.absolute()]
    if not any(letter in pattern for letter in "*?["):
        raise BadInput(f"cannot read {path}: No such file or directory")
    matches = sorted(glob.glob(pattern, root_dir=folder), key=os.fsencode)
    if not matches:
        raise BadInput(f"no file matches {path}")
    return [(folder / match).absolute() for match in matches]


def files_of_chain(path: Path) -> list[Path]:
    """A file of draws, then the .paramnames that names its columns if it is one of GetDist's."""
    for root in (path.stem, re.sub(r"[._]\d+$", "", path.stem)):
        names = path.with_name(f"{root}.paramnames")
        if path.suffix == ".txt" and names.exists():
            return [path, names]
    return [path]


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Base names, with as many folders as tell them all apart."""
    whole = [Path(os.path.normpath(path)) for path in paths]
    for path, times in Counter(whole).items():
        if times > 1:
            raise BadInput(f"{path} is named twice, so its rows would count twice")
    candidates = ([str(Path(*path.parts[-depth:])) for path in whole] for depth in count(1))
    return next(names for names in candidates if len(set(names)) == len(names))


def write_files(folder: PathLike, chunks: Iterable[FileChunk], stale: str | None = None) -> None:
    """Replaces old files only once all the new ones have come, and removes those that are stale."""
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".steelyard-", dir=target) as staging:
        for name, pieces in groupby(chunks, lambda chunk: chunk.name):
            if "/" in name:
                raise Error(f"{name!r} is no name for a file in {target}")
            with open(Path(staging, name), "xb") as file:
                file.writelines(piece.data for piece in pieces)
                file.flush()
                os.fsync(file.fileno())
        for old in target.iterdir():
            if stale and re.fullmatch(stale, old.name):
                old.unlink()
        for new in Path(staging).iterdir():
            new.replace(target / new.name)
