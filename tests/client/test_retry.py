from pathlib import Path

import grpc
import pytest

from steelyard._retry import is_transient, pause_before_retry

LINES = Path(__file__).with_name("retry_cases.tsv").read_text().splitlines()


@pytest.mark.parametrize("line", [line for line in LINES if not line.startswith("#")])
def test_python_keeps_to_the_list_of_cases(line):
    code, message, server, retries, outcome = line.split("\t")
    pause = pause_before_retry(message, server == "private", int(retries))
    if_transient = "lost" if pause is None else f"{1000 * pause:.0f}"
    assert (if_transient if is_transient(grpc.StatusCode[code], message) else "error") == outcome
