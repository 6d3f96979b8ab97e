"""The Workload of `kind = "federated"`."""

from collections.abc import Mapping, Sequence

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.computation import GroupResults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.errors import InputError
from dcm.federated.attacks import FaultySite, falsify_data
from dcm.federated.computation import GROUP_COUNT, FederatedComputation, get_max_result_size
from dcm.federated.contribution import SiteData
from dcm.federated.masking import ENTRY_SIZE
from dcm.federated.messages import Commitment
from dcm.federated.metrics import FederatedMetrics
from dcm.federated.pooled_fit import PooledFit
from dcm.federated.scenario import FederatedScenario
from dcm.federated.site import Site
from dcm.federated.synthetic import generate_site_file
from dcm.messages.envelope import MAX_ENVELOPE_OVERHEAD, SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Node
from dcm.workload.protocols import UNLIMITED_ROUND_COUNT, RunSize

CSV_ROW_BYTES = 50


class FederatedWorkload:
    """`sites` has the data of each site for which a worker is created, unless the sites are synthetic."""

    round_count = UNLIMITED_ROUND_COUNT
    """The verdict ends the run, within `max_iterations` and `max_idle_rounds`."""
    is_open = False
    workers_are_peers = False
    silencing_rule = "marks never silence a site"

    def __init__(self, scenario: FederatedScenario, sites: Mapping[str, SiteData] | None = None) -> None:
        self.scenario = scenario
        self.founders = [(site, index % GROUP_COUNT + 1) for index, site in enumerate(scenario.sites)]
        self.capacity = [len(scenario.sites[offset::GROUP_COUNT]) for offset in range(GROUP_COUNT)]
        self._sites = sites or {}

    def estimate_size(self) -> RunSize:
        scenario = self.scenario
        result_size = get_max_result_size(scenario.data) + 2 * MAX_ENVELOPE_OVERHEAD
        return RunSize(
            round_evidence=len(scenario.sites) * result_size,
            table=CSV_ROW_BYTES * (2 + scenario.max_iterations + scenario.max_idle_rounds),
            arrays=sum(2 * data.rows.observations.regressors.nbytes for data in self._sites.values()),
        )

    def get_joining_groups(self, round_number: int) -> Sequence[int]:
        return ()

    def create_computation(self) -> FederatedComputation:
        scenario = self.scenario
        fit = PooledFit(scenario.data, len(scenario.sites), scenario.max_iterations)
        return FederatedComputation(scenario.sites, fit, scenario.max_idle_rounds)

    def create_worker(
        self, name: str, group: int, committee: Committee, keys: Mapping[str, PublicKey]
    ) -> Node:
        scenario, data = self.scenario, self._get_site_data(name)
        site_keys = {site: keys[site] for site in scenario.sites}

        def create_site(site_data: SiteData) -> Site:
            return Site(name, group, scenario.data, scenario.max_iterations, site_data, committee, site_keys)

        node: Node = create_site(data)
        for attack in scenario.attacks:
            if name in attack.nodes:
                attacker = (
                    create_site(falsify_data(scenario.data, data)) if attack.kind == "false-data" else node
                )
                node = FaultySite(node, attacker, attack)
        return node

    def _get_site_data(self, site: str) -> SiteData:
        scenario = self.scenario
        if scenario.synthetic:
            file = generate_site_file(scenario.data, scenario.synthetic, scenario.seed, site)
            return SiteData.read(scenario.data, site, file)
        if site not in self._sites:
            raise InputError(f"site {site} has no file: pass it with --data")
        return self._sites[site]

    def prefetch_samples(self, round_number: int, lookahead_fraction: float) -> None:
        pass

    def get_attacks(self, node_name: str) -> Sequence[ScheduledAttack]:
        if node_name in self.scenario.sites:
            return ()
        return [
            attack.create_aggregator_attack() for attack in self.scenario.attacks if node_name in attack.nodes
        ]

    def create_metrics(self, is_audit: bool) -> FederatedMetrics:
        return FederatedMetrics(self.scenario, self.create_computation(), is_audit)

    def describe_results(self, group_results: GroupResults) -> Sequence[tuple[str, str]]:
        return [_describe_payload(result.payload) for result in group_results.results]

    def explain_mark(
        self, previous_record: tuple[Record, bytes] | None, group: int, result: SignedMessage
    ) -> str:
        return "its result is malformed, or differs from the one that it sent earlier for this iteration"


def _describe_payload(payload: bytes) -> tuple[str, str]:
    if commitment := Commitment.decode(payload):
        return "recorded", f"commitment {commitment.file_digest.hex()}"
    entry_count, remainder = divmod(len(payload), ENTRY_SIZE)
    return ("malformed", "") if remainder or entry_count < 2 else ("recorded", f"{entry_count} masked sums")
