"""The node processes of `dcm up`. Neither they nor their directory outlive the supervising process."""

import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dcm.live.consortium_config import CONFIG_FILE
from dcm.live.fork_server import NodeCommand
from dcm.scenarios.plugins import Plugin

MAX_CRASHES = 3
"""The limit for one node. Only `_CRASH_SIGNALS` count: a node that is killed is always restarted."""

_CRASH_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)
_INTERRUPT_EXIT_CODE = 128 + signal.SIGINT
_LAUNCHER_SOURCE = "import sys; from dcm.live.fork_server import run_launcher; run_launcher(*sys.argv[1:])"
_PRELOADED_MODULES = (
    "dcm.cli.live",
    "dcm.cli.reports",
    "dcm.cli.sweeps",
    "dcm.live.node",
    "eth_abi",
    "eth_hash.backends.pycryptodome",
    "setproctitle",
)
"""The modules that every node imports."""
_PRELOADED_PREFIXES = ("dcm.", "numba.", "scipy.")
"""The nodes need those modules of these packages that loading the scenario has imported in this process."""


class ProcessSupervisor:
    """Runs `dcm node` processes. `on_started(name, pid)` is called at every start and restart."""

    def __init__(
        self,
        plugins: Sequence[Plugin],
        environment: Mapping[str, str],
        on_started: Callable[[str, int], None] | None,
    ) -> None:
        self._plugins = [(plugin.path, plugin.source) for plugin in plugins]
        self._on_started = on_started
        self._crash_counts: Counter[str] = Counter()
        self._running_nodes: dict[int, tuple[str, bytes, Sequence[str], bool]] = {}
        """The arguments of `start_node`, by pid."""
        self._connection, launcher_connection = Pipe()
        loaded_modules = [name for name in list(sys.modules) if name.startswith(_PRELOADED_PREFIXES)]
        with launcher_connection:
            descriptor = launcher_connection.fileno()
            arguments = [str(descriptor), *_PRELOADED_MODULES, *loaded_modules]
            self._launcher = subprocess.Popen(
                [sys.executable, "-P", "-c", _LAUNCHER_SOURCE, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[descriptor],
                env={**environment, "OPENBLAS_NUM_THREADS": "1"},  # forking is unsafe with threads
                process_group=0,  # Ctrl-C must reach only the process that writes the run directory
            )
        try:
            with _convert_connection_errors():
                self.directory = Path(self._connection.recv())
                """The temporary directory of the roster, and of the nodes' state and logs."""
        except BaseException:
            self._stop_launcher()
            raise

    def find_state_files(self, name: str, file_name: str) -> list[Path]:
        """Return the node's state file `file_name`, or no path if the node has not created it yet."""
        return list(self.get_state_root(name).glob(f"*/{file_name}"))

    def start_node(
        self, name: str, encoded_key: bytes, options: Sequence[str] = (), is_required: bool = True
    ) -> None:
        """`options` are further arguments of `dcm node`. A required node's failure stops the run."""
        arguments = ["node", str(self.directory / CONFIG_FILE), "--until-eof", *options]
        arguments += ["--state", str(self.get_state_root(name))]
        arguments += ["--volatile"]  # the run cannot be resumed after a power loss anyway
        log_file = str(self._get_log_path(name))
        pid = self._call_launcher(NodeCommand(arguments, self._plugins, log_file, encoded_key))
        self._running_nodes[pid] = name, encoded_key, options, is_required
        if self._on_started:
            self._on_started(name, pid)

    def restart_exited_nodes(self) -> str | None:
        """Restart the nodes that a signal ended. Return an error message if a required node has failed."""
        for pid, exit_code in self._call_launcher(None).items():
            name, encoded_key, options, is_required = self._running_nodes.pop(pid)
            self._crash_counts[name] += -exit_code in _CRASH_SIGNALS
            is_signaled = exit_code < 0 or exit_code == _INTERRUPT_EXIT_CODE
            if is_signaled and self._crash_counts[name] < MAX_CRASHES:
                self.start_node(name, encoded_key, options, is_required)
            elif exit_code and is_required:
                return f"{name} failed: {self._describe_failure(name, exit_code)}"
        return None

    def close(self) -> None:
        self._stop_launcher()
        shutil.rmtree(self.directory, ignore_errors=True)  # it remains if the launcher was killed

    def _stop_launcher(self) -> None:
        self._launcher.terminate()
        self._connection.close()
        self._launcher.wait()

    def _call_launcher(self, request: NodeCommand | None) -> Any:
        with _convert_connection_errors():
            self._connection.send(request)
            return self._connection.recv()

    def _describe_failure(self, name: str, exit_code: int) -> str:
        if exit_code < 0:
            return f"it crashed {MAX_CRASHES} times, last with {signal.Signals(-exit_code).name}"
        log_lines = self._get_log_path(name).read_text(errors="replace").splitlines()
        return log_lines[-1].removeprefix("dcm: ") if log_lines else f"exit code {exit_code}"

    def get_state_root(self, name: str) -> Path:
        return self.directory / "state" / quote(name, safe="")

    def _get_log_path(self, name: str) -> Path:
        return self.directory / f"{quote(name, safe='')}.log"


@contextmanager
def _convert_connection_errors() -> Iterator[None]:
    try:
        yield
    except EOFError, ConnectionError:
        raise ChildProcessError("the launcher process of the nodes has exited") from None
