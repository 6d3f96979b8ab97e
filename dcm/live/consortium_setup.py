"""Setting up a consortium that spans hosts: first its roster and keys, then its contract."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError, describe_unknown_name
from dcm.live.consortium_config import (
    CONFIG_FILE,
    ConsortiumConfig,
    find_sample_codec,
    list_aggregators,
    list_listening_nodes,
    resolve_config_path,
    validate_endpoint,
)
from dcm.live.key_files import (
    AGGREGATOR_SCHEME,
    KEYS_DIRECTORY,
    check_outside_run_directory,
    format_identity,
    get_key_path,
    parse_identity,
    read_key,
    write_key,
)
from dcm.messages.keys import PrivateKey, PublicKey, SignatureScheme, create_schemes
from dcm.runs.chain_endpoints import connect_funded_chain
from dcm.runs.deployment import deploy_ledger
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import ScenarioSource, load
from dcm.storage.atomic_files import stage_directory
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario

FIRST_DEFAULT_PORT = 7701


def init_consortium(
    scenario: ScenarioSource,
    out: str | Path,
    *,
    endpoints: Mapping[str, str] | None = None,
    public_keys: Mapping[str, str] | None = None,
    pace: float | None = None,
    tick: float | None = None,
) -> Path:
    """Create the directory `out` with the roster, and a private key for each node not in `public_keys`.

    `endpoints` maps node names to HOST:PORT, on loopback by default. `pace` is the minimum duration of a
    round in seconds, by default the scenario's period. `tick` is the retransmission interval in seconds.
    Returns the path of the roster.
    """
    scenario, endpoints, public_keys = load(scenario), endpoints or {}, public_keys or {}
    workload = create_workload(scenario)
    all_endpoints = _assign_endpoints(workload, endpoints)
    schemes = _get_node_schemes(scenario, workload)
    _check_names_exist("node", public_keys, schemes)
    private_keys = {
        name: scheme.generate_key() for name, scheme in schemes.items() if name not in public_keys
    }
    identities = {
        name: public_keys[name].strip() if name in public_keys else format_identity(private_keys[name])
        for name in schemes
    }
    _parse_public_keys(identities, schemes)
    config = ConsortiumConfig.create(scenario, pace, tick).with_nodes(identities, all_endpoints)

    check_outside_run_directory(Path(out))
    with stage_directory(Path(out)) as staging_directory:
        config.write(staging_directory / CONFIG_FILE)
        for name, private_key in private_keys.items():
            (staging_directory / KEYS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
            write_key(
                get_key_path(staging_directory, name), _get_scheme_name(name, scenario, workload), private_key
            )
    return Path(out, CONFIG_FILE)


def deploy_consortium(
    roster: str | Path,
    rpc: str,
    *,
    keystore: str | Path | None = None,
    on_load: Callable[[Scenario], None] | None = None,
) -> str:
    """Deploy a consortium's contract to the chain at `rpc`, admit its founders, and update the roster.

    `on_load` is called with the roster's scenario. Returns the contract's address.
    """
    config_path = resolve_config_path(roster)
    config = ConsortiumConfig.read(config_path)
    if config.encoded_genesis_config is not None:
        raise InputError(
            f"{config_path} is already deployed, at {config.contract}: a new run needs a new consortium"
        )
    scenario = load(config.load_undeployed_scenario(str(config_path)), {"ledger": rpc})
    if on_load:
        on_load(scenario)
    workload = create_workload(scenario)
    workload.create_computation()  # reject an invalid problem before any gas is spent
    schemes = _get_node_schemes(scenario, workload)
    if mismatched_names := schemes.keys() ^ config.nodes.keys():
        raise InputError(f"{config_path}: nodes and the scenario disagree on {min(mismatched_names)!r:.100}")
    private_keys = _read_local_keys(config, config_path.parent)
    # A format 1 roster has no transport keys, and only a private key can add one.
    identities = {
        name: format_identity(private_keys[name]) if config.format == 1 and name in private_keys else node.key
        for name, node in config.nodes.items()
    }
    public_keys = _parse_public_keys(identities, schemes)

    addresses = [public_keys[name].data for name in list_aggregators(workload)]
    founder_keys: list[PrivateKey | PublicKey] = [
        private_keys.get(name) or public_keys[name] for name, _ in workload.founders
    ]
    source_key = public_keys[SOURCE_NAME] if find_sample_codec(workload) else None
    with closing(connect_funded_chain(rpc, keystore)) as chain:
        genesis_config, _ = deploy_ledger(scenario, workload, addresses, founder_keys, chain, source_key)
    deployed_config = config.with_nodes(identities, config.endpoints).with_deployment(
        genesis_config, scenario
    )
    deployed_config.write(config_path)
    return str(deployed_config.contract)


def _get_scheme_name(node_name: str, scenario: Scenario, workload: Workload) -> str:
    return scenario.signature if node_name in dict(workload.founders) else AGGREGATOR_SCHEME


def _read_local_keys(config: ConsortiumConfig, directory: Path) -> dict[str, PrivateKey]:
    """Return the private keys in the consortium's `directory` that belong to the nodes of `config`."""
    key_paths = {name: get_key_path(directory, name) for name in config.nodes}
    private_keys = {name: read_key(path) for name, path in key_paths.items() if path.exists()}
    return {
        name: key
        for name, key in private_keys.items()
        if config.nodes[name].key.lower().removeprefix("0x").startswith(key.public.data.hex())
    }


def _get_node_schemes(scenario: Scenario, workload: Workload) -> dict[str, SignatureScheme]:
    worker_scheme, aggregator_scheme = create_schemes(scenario.signature)
    worker_schemes = {name: worker_scheme for name, _ in workload.founders}
    source_schemes = {SOURCE_NAME: aggregator_scheme} if find_sample_codec(workload) else {}
    return dict.fromkeys(list_aggregators(workload), aggregator_scheme) | worker_schemes | source_schemes


def _check_names_exist(noun: str, given: Mapping[str, object], known: Mapping[str, object]) -> None:
    for name in given:
        if name not in known:
            raise InputError(describe_unknown_name(noun, name, known))


def _assign_endpoints(workload: Workload, given_endpoints: Mapping[str, str]) -> dict[str, str]:
    """Complete `given_endpoints` with loopback ports."""
    ports = enumerate(list_listening_nodes(workload), FIRST_DEFAULT_PORT)
    endpoints = {name: f"127.0.0.1:{port}" for port, name in ports}
    _check_names_exist("listening node", given_endpoints, endpoints)
    for name, endpoint in given_endpoints.items():
        validate_endpoint(name, endpoint)
    endpoints |= given_endpoints
    for endpoint, node_count in Counter(endpoints.values()).items():
        if node_count > 1:
            raise InputError(f"{node_count} nodes have the endpoint {endpoint}: change one with --endpoint")
    return endpoints


def _parse_public_keys(
    identities: Mapping[str, str], schemes: Mapping[str, SignatureScheme]
) -> dict[str, PublicKey]:
    """Raises InputError unless each node of `schemes` has a valid key of its own."""
    public_keys: dict[str, PublicKey] = {}
    owners: dict[bytes, str] = {}
    for name, scheme in schemes.items():
        key, _ = parse_identity(name, identities[name], scheme)
        if (owner := owners.setdefault(key.data, name)) != name:
            raise InputError(f"{owner} and {name} have the same key: each node needs its own")
        public_keys[name] = key
    return public_keys
