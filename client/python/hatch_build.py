"""Generates the modules of steelyard.v1 from the schemas, whenever the package is built."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DEPENDENCIES = ["grpcio>=1.66", "numpy>=1.24", "tqdm", "typing-extensions>=4.1"]


class GenerateMessages(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The project at the top of the repository uses this hook too.
        client = Path(__file__).resolve().parent
        source = client / "src"
        schemas = client.parent.parent / "proto"
        # A source distribution has no schemas, and brings the generated modules with it.
        if files := sorted(schemas.glob("steelyard/v1/*.proto")):
            protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{schemas}"]
            subprocess.run(
                [*protoc, f"--python_out={source}", f"--pyi_out={source}", *files], check=True
            )
        build_data["artifacts"].append("**/src/steelyard/v1/*_pb2.py*")

        generated = (source / "steelyard/v1/service_pb2.py").read_text()
        (needed,) = re.findall(r"Protobuf Python Version: (\S+)", generated)
        build_data.setdefault("dependencies", []).extend([*DEPENDENCIES, f"protobuf>={needed}"])
