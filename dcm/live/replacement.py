"""`dcm consortium replace`: an operator's approval of a successor to an aggregator."""

from pathlib import Path

from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.consensus.succession import MAX_REPLACEMENTS, Approval
from dcm.errors import InputError, describe_unknown_name
from dcm.live.approvals import ApprovalFile, find_successor_peer
from dcm.live.consortium_config import ConsortiumConfig, resolve_config_path
from dcm.live.key_files import read_key
from dcm.live.node_storage import EVIDENCE_FILE, convert_state_errors, get_state_directory, get_state_root
from dcm.messages.envelope import EnvelopeCodec
from dcm.messages.keys import Secp256k1Scheme
from dcm.runs.evidence import EvidenceReader, decode_entries
from dcm.runs.genesis_config import GenesisConfig


def approve_replacement(
    roster: str | Path,
    node: str,
    *,
    key: str | Path,
    public_key: str,
    endpoint: str,
    state: str | Path | None = None,
) -> Path | None:
    """Make the aggregator of the key file `key` approve a successor to the aggregator `node`.

    `public_key` is the successor's output of `make_key`, and `endpoint` its HOST:PORT. `state` is the one
    that the approving aggregator runs with. The replacement takes effect once a quorum has approved it.
    Returns the path of the approval, or None if this replacement has already taken effect.
    """
    config_path = resolve_config_path(roster)
    config = ConsortiumConfig.read(config_path)
    genesis_config = config.decode_genesis_config(str(config_path))
    approval_file = ApprovalFile(node, public_key.strip(), endpoint)
    approval = approval_file.to_approval()
    own_key = read_key(Path(key)).public
    state_directory = get_state_directory(get_state_root(Path(key), state), genesis_config, own_key)
    if not (evidence_path := state_directory / EVIDENCE_FILE).exists():
        raise InputError(
            f"{state_directory.parent} has no state of an aggregator with the key {key} in this run: "
            "pass the --key and --state of your own aggregator, after it has started"
        )
    committee, is_finished = _read_committee(genesis_config, evidence_path)
    if node in committee.retirement_rounds:
        current_name = committee.get_name(committee.served_groups[node])
        if committee.keys[current_name].data == approval.successor:
            return None
        raise InputError(
            f"{node} was replaced in round {committee.retirement_rounds[node]}: "
            f"the aggregator of its group is now {current_name}"
        )
    if is_finished:
        raise InputError("the run has finished, so no aggregator can be replaced")
    if any(committee.served_keys[name] == own_key for name in committee.retirement_rounds):
        raise InputError(f"the key {key} is retired: approve with the key of its successor")
    _check_approval(approval, endpoint, committee, config)
    return approval_file.write(state_directory)


def _read_committee(genesis_config: GenesisConfig, evidence_path: Path) -> tuple[Committee, bool]:
    """Return the committee that follows an aggregator's stored records, and whether the last is final."""
    keys = [Secp256k1Scheme().load_public_key(address) for address in genesis_config.aggregators]
    committee, is_finished = Committee(EnvelopeCodec(genesis_config.domain), keys), False
    with convert_state_errors(evidence_path), evidence_path.open("rb") as file:
        for round_number, entry in decode_entries(EvidenceReader(file).read_frames(), 0):
            record = Record.decode(entry.decision.proposal.record)
            committee = committee.apply_replacements(record.replaced, round_number)
            is_finished = record.is_final
    return committee, is_finished


def _check_approval(
    approval: Approval, endpoint: str, committee: Committee, config: ConsortiumConfig
) -> None:
    if approval.node not in committee.names:
        raise InputError(describe_unknown_name("aggregator", approval.node, committee.names))
    for name, served_key in committee.served_keys.items():
        if served_key.data == approval.successor:
            raise InputError(
                f"the successor's key is that of {name}: create a new one with dcm consortium key"
            )
    if not approval.is_applicable(committee):
        raise InputError(f"this run has reached the limit of {MAX_REPLACEMENTS} replacements")
    listening_names = {*config.endpoints, *committee.names} - {*committee.retirement_rounds}
    if len(committee.names) > 1:  # a sole aggregator must stay up, to send its successor the records
        listening_names.remove(approval.node)
    for name in listening_names:
        peer = find_successor_peer(committee, name)
        if endpoint.lower() == (peer.endpoint if peer else config.endpoints.get(name, "").lower()):
            raise InputError(f"{name} has the endpoint {endpoint}: the successor needs another")
