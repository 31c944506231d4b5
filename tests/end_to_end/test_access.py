"""Both clients, against a server with TLS and tokens."""

import os
import subprocess

import pytest

import steelyard as sy

TOKEN = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def guarded(start_server, tmp_path):
    """The server's address, and its certificate."""
    certificate, key, tokens = (tmp_path / name for name in ("cert.pem", "key.pem", "tokens"))
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    flags = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *flags], check=True, capture_output=True)
    tokens.write_text(f"user {TOKEN}\n")
    tokens.chmod(0o600)
    server = start_server("--tls-cert", certificate, "--tls-key", key, "--tokens", tokens)
    return server.address, str(certificate)


def test_the_command_line(cli, line, guarded):
    def check(token, exits):
        names = ["STEELYARD_SERVER", "STEELYARD_TLS_ROOTS", "STEELYARD_TOKEN"]
        environment = os.environ | dict(zip(names, [*guarded, token], strict=True))
        return cli("check", line.path, env=environment, exits=exits)

    assert "is valid" in check(TOKEN, exits=0).out
    assert "token" in check(TOKEN[::-1], exits=1).err
    assert TOKEN not in check(TOKEN + "\n", exits=2).err


def test_python(line, guarded):
    address, certificate = guarded
    with sy.connect(address, tls_roots=certificate, token=TOKEN) as server:
        assert server.model(line.path).parameter_names == ["b", "a"]
    with pytest.raises(sy.AccessDenied):
        sy.connect(address, tls_roots=certificate)
    with pytest.raises(sy.Unavailable):
        sy.connect(address, token=TOKEN, patience=0)
