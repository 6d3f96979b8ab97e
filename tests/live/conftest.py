import pytest
from anvil_node import Anvil


@pytest.fixture(scope="package")
def anvil():
    with Anvil(save_interval=None) as anvil:
        yield anvil
