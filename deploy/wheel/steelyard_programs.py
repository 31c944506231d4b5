"""Starts the programs in the wheel. The imports of `steelyard` itself would delay them."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    os.execv(program, [program, *sys.argv[1:]])


def command_line() -> None:
    _become("steelyard")


def server() -> None:
    _become("steelyard-server")
