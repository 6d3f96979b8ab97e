"""The start of a node or a source: verifying the roster, locking the state, and following the committee."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from dcm.errors import InputError, ProtocolViolation
from dcm.live.chain_access import attach_ledger, create_chain_monitor
from dcm.live.committee_monitor import REPLACEMENTS_FILE, create_file_monitor
from dcm.live.consortium_config import ConsortiumConfig, resolve_config_path
from dcm.live.key_files import check_outside_run_directory
from dcm.live.node_context import NodeContext
from dcm.live.node_storage import NodeStorage, get_state_directory
from dcm.live.peer_directory import PeerDirectory
from dcm.messages.keys import PrivateKey, PublicKey


def find_key_name(keys: Mapping[str, PublicKey], public_key: PublicKey) -> str | None:
    return next((name for name, key in keys.items() if key == public_key), None)


class DeployedConsortium:
    """A roster whose scenario and keys match its genesis config. The constructor raises InputError."""

    def __init__(self, roster: str | Path) -> None:
        self.config_path = resolve_config_path(roster)
        self.config = ConsortiumConfig.read(self.config_path)
        self.genesis_config, self.scenario, self.workload = self.config.load_deployment(str(self.config_path))
        try:
            self.first_round = self.genesis_config.create_first_round(self.workload)
            self._founders = self.config.verify_founders(self.first_round)
        except (InputError, ProtocolViolation) as error:
            raise InputError(f"{self.config_path}: {error}") from None

    def get_state_directory(self, state_root: Path, public_key: PublicKey) -> Path:
        state_directory = get_state_directory(state_root, self.genesis_config, public_key)
        check_outside_run_directory(state_directory)
        return state_directory

    def open_context(
        self,
        resources: ExitStack,
        private_key: PrivateKey,
        state_directory: Path,
        *,
        is_volatile: bool,
        is_stop_requested: Callable[[], bool],
        rpc: str | None,
        is_reachable: bool,
        keystore: str | Path | None = None,
        account_index: int | None = None,
        listen_endpoint: str | None = None,
    ) -> NodeContext:
        """Without `rpc` no chain is used, and without `account_index` it is only read."""
        genesis_config, committee, ledger = self.genesis_config, self.first_round.committee, None
        if rpc is not None:
            # A first start must verify the deployment, and only then creates the state directory.
            ledger = attach_ledger(
                genesis_config, self.config_path, rpc, keystore, account_index, is_reachable=is_reachable
            )
            resources.callback(ledger.close)
        storage = resources.enter_context(closing(NodeStorage(state_directory, is_volatile=is_volatile)))
        if rpc is not None:
            monitor = create_chain_monitor(
                genesis_config, committee, rpc, state_directory, resources, is_reachable=is_reachable
            )
        else:
            monitor = create_file_monitor(committee, self.config_path.with_name(REPLACEMENTS_FILE))
        monitor.start()
        resources.callback(monitor.request_stop)
        return NodeContext(
            config=self.config,
            genesis_config=genesis_config,
            peer_directory=PeerDirectory(self._founders),
            committee_monitor=monitor,
            scenario=self.scenario,
            workload=self.workload,
            first_round=self.first_round,
            private_key=private_key,
            storage=storage,
            ledger=ledger,
            listen_endpoint=listen_endpoint,
            is_stop_requested=is_stop_requested,
            resources=resources,
        )
