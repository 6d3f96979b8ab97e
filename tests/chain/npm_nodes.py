"""Hardhat and Ganache, installed from npm, on loopback ports."""

import os
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from anvil_node import TIMEOUT, install_packages, wait_for_port

from chain.funding import TEST_KEYS
from chain.rpc.http_connection import HttpConnection

PACKAGE_DIRECTORY = Path(__file__).parent / "nodes"
# Each command ends in its option for the port.
COMMANDS = {
    "hardhat": ["node_modules/hardhat/dist/src/cli.js", "node", "--hostname", "127.0.0.1", "--port"],
    "ganache": [
        "node_modules/ganache/dist/node/cli.js",
        *(f"--wallet.accounts=0x{key.hex()},{10**22}" for key in TEST_KEYS),
        *("--logging.quiet", "--server.ws=false", "--server.host=127.0.0.1", "--server.port"),
    ],
}

EXTERNAL_BACKENDS = ["eth-tester", "anvil", "anvil-berlin", "hardhat", "ganache"]
on_every_backend = pytest.mark.parametrize("create_chain", ["embedded", *EXTERNAL_BACKENDS], indirect=True)
on_external_backends = pytest.mark.parametrize("create_chain", EXTERNAL_BACKENDS, indirect=True)


class NpmNode:
    def __init__(self, url):
        self.url = url

    def send_request(self, method, *parameters):
        with closing(HttpConnection(self.url, TIMEOUT)) as connection:
            return connection.send_request(method, *parameters)


@contextmanager
def start_npm_node(name):
    install_packages(PACKAGE_DIRECTORY)
    with socket.create_server(("127.0.0.1", 0)) as temporary_server:
        port = temporary_server.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix=f"{name}-") as directory, tempfile.TemporaryFile() as log:
        # Both nodes write to the home or the temporary directory. With CI set, Hardhat fetches no banner.
        environment = {"PATH": os.environ["PATH"], "HOME": directory, "TMPDIR": directory}
        environment |= {"HARDHAT_DISABLE_TELEMETRY": "true", "CI": "true"}
        process = subprocess.Popen(
            ["node", *COMMANDS[name], str(port)],
            cwd=PACKAGE_DIRECTORY,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        try:
            if not wait_for_port(process, port):
                log.seek(0)
                raise RuntimeError(f"{name} did not start: {log.read().decode()}")
            yield NpmNode(f"http://127.0.0.1:{port}")
        finally:
            process.kill()
            process.wait()
