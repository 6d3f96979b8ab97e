from contextlib import ExitStack, closing, contextmanager
from functools import cache

import pytest
from anvil_node import Anvil
from web3 import EthereumTesterProvider, Web3

from chain.embedded import EmbeddedChain
from chain.funding import TEST_KEYS
from chain.rpc import RpcChain
from chain.web3_chain import Web3Chain
from tests.chain.npm_nodes import start_npm_node
from tests.chain.proxy import RpcProxy


@pytest.fixture(autouse=True)
def short_lag_timeout(monkeypatch):
    monkeypatch.setattr("chain.rpc.connection.MAX_LAG", 0.3)


@pytest.fixture(scope="session")
def shared_anvil():
    with Anvil(save_interval=None) as anvil:
        yield anvil


@pytest.fixture
def anvil(shared_anvil):
    """A node with an empty chain."""
    snapshot = shared_anvil.send_request("evm_snapshot")
    yield shared_anvil
    shared_anvil.send_request("anvil_dropAllTransactions")
    shared_anvil.send_request("evm_setAutomine", True)
    shared_anvil.send_request("evm_revert", snapshot)


@pytest.fixture
def proxy(anvil):
    with closing(RpcProxy(anvil)) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def get_node(shared_anvil):
    """Returns the node of that name, and starts it on first use."""
    with ExitStack() as nodes:

        @cache
        def start_node(name):
            if name == "anvil":
                return shared_anvil
            if name == "anvil-berlin":
                return nodes.enter_context(Anvil("--hardfork", "berlin", save_interval=None))
            return nodes.enter_context(start_npm_node(name))

        yield start_node


@pytest.fixture(params=["embedded", "anvil"])
def create_chain(request, get_node):
    """A factory of back ends, each of which accepts one deployment. `on_every_backend` selects more."""
    if request.param == "embedded":
        yield lambda: EmbeddedChain.create(None)
    elif request.param == "eth-tester":
        yield lambda: Web3Chain.connect(Web3(EthereumTesterProvider()), is_writable=True)
    else:
        with revert_on_exit(get_node(request.param)) as node:
            yield lambda: RpcChain(node.url, TEST_KEYS[0])


@contextmanager
def revert_on_exit(node):
    snapshot = node.send_request("evm_snapshot")
    yield node
    node.send_request("evm_revert", snapshot)
