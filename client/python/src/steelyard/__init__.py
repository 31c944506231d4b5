"""The client of a Steelyard server.

import steelyard as sy

with sy.connect() as server:
    model = server.model("toy.toml")
    print(model.fit())
"""

from steelyard._version import VERSION
from steelyard.calibration import Calibration
from steelyard.errors import (
    AccessDenied,
    BadInput,
    CautionWarning,
    Error,
    FailedChecksWarning,
    NotFound,
    OverLimit,
    Unavailable,
    WrongVersion,
)
from steelyard.fit import Fit, load_arviz
from steelyard.likelihood import Evaluation
from steelyard.model import Model
from steelyard.results import Comparison, Optimum, Prediction, Profile, Scan
from steelyard.run import Run
from steelyard.server import Server, connect

__version__ = VERSION

__all__ = [
    "AccessDenied",
    "BadInput",
    "Calibration",
    "CautionWarning",
    "Comparison",
    "Error",
    "Evaluation",
    "FailedChecksWarning",
    "Fit",
    "Model",
    "NotFound",
    "Optimum",
    "OverLimit",
    "Prediction",
    "Profile",
    "Run",
    "Scan",
    "Server",
    "Unavailable",
    "WrongVersion",
    "connect",
    "load_arviz",
]
