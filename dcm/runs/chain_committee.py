"""The aggregators of a run, according to its contract alone."""

from chain.accountability import get_equivocators, get_replacements
from dcm.consensus.quorum import Committee
from dcm.messages.envelope import SigningDomain
from dcm.messages.format_1 import get_codec_type
from dcm.messages.keys import Secp256k1Scheme
from dcm.runs.ledger import LedgerClient


def read_committee(client: LedgerClient) -> Committee:
    """Return the committee that follows the last record on the chain."""
    parameters, scheme = client.get_deployment_parameters(), Secp256k1Scheme()
    codec = get_codec_type(client.build.format)(
        SigningDomain(parameters.run_id, client.backend.chain_id, client.address)
    )
    committee = Committee(codec, [scheme.load_public_key(address) for address in parameters.aggregators])
    for round_number, replacements in get_replacements(client).items():
        committee = committee.apply_replacements(replacements, round_number)
    return committee


def read_equivocators(client: LedgerClient, committee: Committee) -> dict[str, int]:
    """Return, by aggregator of any epoch up to `committee`, the round of its reported conflicting votes."""
    rounds = get_equivocators(client, (key.data for key in committee.served_keys.values()))
    return {name: rounds[key.data] for name, key in committee.served_keys.items() if key.data in rounds}
