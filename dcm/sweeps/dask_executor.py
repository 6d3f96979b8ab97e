"""Runs cells on a Dask cluster. Its machines need dcm installed, but none of the user's files."""

import hashlib
import logging
import re
import secrets
import threading
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

from dcm.errors import InputError
from dcm.runs.summary import get_versions
from dcm.scenarios.plugins import Plugin, require_plugins
from dcm.sweeps.cell import CellResult, create_failed_result
from dcm.sweeps.cell_process import CellProcess
from dcm.sweeps.plan import CellTask, Plan

CONNECT_TIMEOUT_SECONDS = 10
MAX_SUBMITTED_CELLS = 2000
"""The number of cells that the scheduler holds at a time."""

_ADDRESS_PATTERN = re.compile(r"((tcp|tls|wss?)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")

logger = logging.getLogger(__name__)

_cell_processes: dict[int, tuple[str, CellProcess]] = {}
"""On a Dask worker: the sweep ID and the cell process of each thread, by thread ID."""
_cell_processes_lock = threading.Lock()


class DaskExecutor:
    def __init__(self, plan: Plan, address: str) -> None:
        self._plan = plan
        self._sweep_id = secrets.token_hex(8)
        self._runner = _RemoteCellRunner(self._sweep_id, require_plugins(plan.user_rules))
        if not _ADDRESS_PATTERN.fullmatch(address):  # Dask is slow to reject other addresses
            raise InputError(f"--scheduler {address}: expected an address of the form tcp://HOST:PORT")
        try:
            self._dask: Any = import_module("distributed")  # an optional dependency
        except ImportError:
            raise InputError("--scheduler requires Dask: install the extra dcm[dask]") from None
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"--scheduler {address}: cannot connect to a Dask scheduler ({error})") from None
        self._upload_once = cache(self._upload_file)

    def run_cells(
        self, cells: Sequence[int], on_start: Callable[[], object] | None = None
    ) -> Generator[tuple[int, CellResult]]:
        """Yield cells in order of completion. `on_start` is called once the first cells are submitted."""
        if cells and not self._client.nthreads():
            logger.warning("the scheduler has no workers yet; waiting for them")
        pending = iter(cells)
        running = {self._submit_cell(cell): cell for cell in islice(pending, MAX_SUBMITTED_CELLS)}
        completed = self._dask.as_completed(list(running), loop=self._client.loop)
        if on_start:
            on_start()
        for future in completed:
            yield running.pop(future), self._get_result(future)
            for cell in islice(pending, 1):
                running[next_future := self._submit_cell(cell)] = cell
                completed.add(next_future)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(_close_cell_processes, self._sweep_id, on_error="ignore")
        self._client.close()

    def _submit_cell(self, cell: int) -> Any:
        scenario, files, seed, stored_format = self._plan.get_task(cell)
        uploads = {name: self._upload_once(content) for name, content in files.items()}
        key = f"cell-{self._sweep_id}-{cell}"
        return self._client.submit(self._runner.run_cell, scenario, uploads, seed, stored_format, key=key)

    def _upload_file(self, content: bytes) -> Any:
        """Submit the content as a task: data from `scatter` is lost with the worker that holds it."""
        key = f"data-{self._sweep_id}-{hashlib.sha256(content).hexdigest()}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(bytes, content, key=key)

    def _get_result(self, future: Any) -> CellResult:
        try:
            result: CellResult = future.result()
        except self._dask.KilledWorker:
            return create_failed_result("every Dask worker that ran the cell died", is_retryable=True)
        except ImportError as error:
            raise InputError(f"install dcm on the cluster's scheduler and workers: {error}") from None
        except CancelledError:
            raise ConnectionError(
                "lost the connection to the scheduler: repeat the command to resume"
            ) from None
        return result


class _RemoteCellRunner:
    """The state that a sweep's cells share. It is created on the client and used on Dask workers."""

    def __init__(self, sweep_id: str, plugins: Sequence[Plugin]) -> None:
        self._sweep_id = sweep_id
        self._plugins = plugins
        self._client_version = get_versions()["dcm"]

    def run_cell(
        self, scenario: bytes, files: Mapping[str, bytes], seed: int, stored_format: int
    ) -> CellResult:
        if (worker_version := get_versions()["dcm"]) != self._client_version:
            raise InputError(f"a Dask worker has dcm {worker_version}: install {self._client_version} there")
        thread_id = threading.get_ident()
        with _cell_processes_lock:
            sweep_id, process = _cell_processes.pop(thread_id, (None, None))
        if process and sweep_id != self._sweep_id:
            process.close()
        if not process or process.is_closed:
            process = CellProcess.spawn(self._plugins)
        with _cell_processes_lock:
            _cell_processes[thread_id] = self._sweep_id, process
        return process.wait_for_result(process.submit_task(CellTask(scenario, files, seed, stored_format)))


def _close_cell_processes(sweep_id: str) -> None:
    """Runs on a Dask worker."""
    with _cell_processes_lock:
        thread_ids = [
            thread_id for thread_id, (owner_id, _) in _cell_processes.items() if owner_id == sweep_id
        ]
        processes = [_cell_processes.pop(thread_id)[1] for thread_id in thread_ids]
    for process in processes:
        process.close()
