"""Run four aggregators in separate network namespaces, partition them two against two, and reconnect them.

No round may be certified during the partition, and the run must finish after it. This needs Linux, root and
iproute2. Every interface is in a namespace that this script creates, so the host's network is unchanged.

    a1 ─┐                     ┌─ a3
        left ── uplink ── right          anvil is on the left
    a2 ─┘                     └─ a4
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from anvil_node import Anvil
from eth_account import Account

import dcm
from dcm.consensus.node_names import name_founding_aggregators
from dcm.live.key_files import get_key_path
from dcm.live.node_storage import EVIDENCE_FILE
from dcm.scenarios.kinds import create_workload
from dcm.storage.frame_log import FrameReader

AGGREGATOR_GROUPS = name_founding_aggregators(4)
BRIDGE_BY_GROUP = {1: "left", 2: "left", 3: "right", 4: "right"}
RECORDING_AGGREGATOR = "a3"
SUBNET = "10.77.0"
ANVIL_HOST = f"{SUBNET}.254"


def run_ip_command(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


def create_network(resources: ExitStack) -> dict[int, str]:
    """Return the namespace of each group."""
    run_ip_command("link set lo up")
    run_ip_command("link add uplink-left type veth peer name uplink-right")
    for bridge in ("left", "right"):
        run_ip_command(f"link add {bridge} up type bridge")
        run_ip_command(f"link set uplink-{bridge} master {bridge} up")
    run_ip_command(f"address add {ANVIL_HOST}/24 dev left")
    namespaces = {group: f"dcm-{os.getpid()}-group{group}" for group in BRIDGE_BY_GROUP}
    for group, namespace in namespaces.items():
        run_ip_command(f"netns add {namespace}")
        resources.callback(run_ip_command, f"netns delete {namespace}")
        bridge = BRIDGE_BY_GROUP[group]
        run_ip_command(f"link add group{group} up master {bridge} type veth peer name eth0 netns {namespace}")
        for arguments in (f"address add {SUBNET}.{group}/24 dev eth0", "link set eth0 up", "link set lo up"):
            run_ip_command(f"-n {namespace} {arguments}")
    return namespaces


def count_certified_rounds(consortium_directory: Path) -> list[int]:
    """Return the number of stored rounds of each aggregator that has started."""
    round_counts = []
    for path in sorted(consortium_directory.glob(f"keys/*.state/*/{EVIDENCE_FILE}")):
        with path.open("rb") as file:
            round_counts.append(sum(1 for _ in FrameReader(file).read_frames()))
    return round_counts


def run_partition_test(round_count: int, partition_seconds: float) -> int:
    with ExitStack() as resources:
        namespaces = create_network(resources)
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory()), "consortium")
        run_directory = directory.parent / "run"
        anvil = resources.enter_context(Anvil("--host", ANVIL_HOST, save_interval=None))
        os.environ["DCM_PRIVATE_KEY"] = funding_key = secrets.token_hex(32)
        os.environ["DCM_RPC"] = f"http://{ANVIL_HOST}:{anvil.port}"
        anvil.send_request("anvil_setBalance", Account.from_key(funding_key).address, hex(10**20))

        scenario = dcm.load("paper", {"rounds": round_count})
        endpoints = {name: f"{SUBNET}.{group}:7700" for name, group in AGGREGATOR_GROUPS.items()}
        roster = dcm.init_consortium(scenario, directory, endpoints=endpoints)
        dcm.deploy_consortium(roster, anvil.url)
        processes = []
        for name, group in [*AGGREGATOR_GROUPS.items(), *create_workload(scenario).founders]:
            command = ["ip", "netns", "exec", namespaces[group], sys.executable, "-m", "dcm", "node"]
            command += [str(roster), "--key", str(get_key_path(directory, name)), "--until-eof"]
            if name == RECORDING_AGGREGATOR:
                command += ["--out", str(run_directory)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            processes.append(resources.enter_context(process))

        while max(count_certified_rounds(directory), default=0) < round_count // 3:
            if any(process.poll() for process in processes):
                return 1
            time.sleep(0.1)
        run_ip_command("link set uplink-left down")
        time.sleep(1)  # votes that were already delivered may still complete a certificate
        counts_at_start = count_certified_rounds(directory)
        time.sleep(partition_seconds)
        counts_at_end = count_certified_rounds(directory)
        run_ip_command("link set uplink-left up")
        reconnect_time = time.monotonic()
        deadline = reconnect_time + 120
        while max(count_certified_rounds(directory)) <= max(counts_at_end) and time.monotonic() < deadline:
            time.sleep(0.05)
        print(f"rounds at a1 to a4 at the start of the partition: {counts_at_start}")
        print(f"{partition_seconds:g} s later: {counts_at_end}")
        print(f"the next round was certified {time.monotonic() - reconnect_time:.1f} s after the partition")
        exit_codes = {process.wait(300) for process in processes}
        audit = dcm.audit(run_directory, rpc=anvil.url)
        print(f"at the end: {count_certified_rounds(directory)}")
        print(f"the run directory of {RECORDING_AGGREGATOR} is sound and complete: {audit.complete}")
    return 0 if max(counts_at_start) == max(counts_at_end) and exit_codes == {0} and audit.complete else 1


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=20, help="the duration of the partition")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, "--inside"])
    return run_partition_test(options.rounds, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
