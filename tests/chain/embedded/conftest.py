import pytest

from tests.chain.consortium import Consortium


@pytest.fixture(scope="package")
def ledger_directory(tmp_path_factory):
    """A stored chain of three blocks: the deployment, the founders, and two rounds."""
    directory = tmp_path_factory.mktemp("ledger")
    consortium = Consortium(directory)
    records = [consortium.certify_next_record(), consortium.certify_next_record(b"x", is_final=True)]
    consortium.ledger.submit_records(records)
    consortium.chain.close()
    return directory
