"""A server that ends with this process, however that ends: it exits when its input closes."""

import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

from steelyard.errors import Error

# The full package's own server comes before the PATH, since its version is sure to suit.
_BUNDLED = Path(__file__).parent.parent / "steelyard_programs" / "bin" / "steelyard-server"

_HOW_TO_GET_ONE = """\
Do one of these:
  - On Linux, install Steelyard's wheel or the top of its source, in place of client/python.
  - Build it: `./run build` in Steelyard's source leaves it in build/bin. Put that folder on the
    PATH, or set STEELYARD_SERVER_PROGRAM to the program's path.
  - Use a server that is running: connect("HOST:PORT"), or set STEELYARD_SERVER."""


def _find_program(program: str | None) -> str:
    usual = str(_BUNDLED) if _BUNDLED.exists() else "steelyard-server"
    name = program or os.environ.get("STEELYARD_SERVER_PROGRAM") or usual
    # A notebook's kernel often lacks its own environment on the PATH.
    found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if found is None:
        raise Error(f"cannot find {name} to start a private server. {_HOW_TO_GET_ONE}")
    return found


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        # Closing the pipe is not enough while a forked child holds it too.
        process.terminate()
        process.communicate()


class PrivateServer:
    def __init__(self, program: str | None, threads: int | None) -> None:
        self.program = _find_program(program)
        command = [self.program, "--private"]
        if threads is not None:
            command += ["--threads", str(threads)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = process.pid
        self.stop = weakref.finalize(self, _stop, process, os.getpid())
        assert process.stdout is not None
        self.address = process.stdout.readline().decode().strip()
        if not self.address:
            self.stop()
            raise Error(f"{self.program} ended before it took calls: see its message above")
