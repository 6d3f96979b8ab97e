"""Runs cells in child processes on the local machine."""

import resource
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

from dcm.scenarios.plugins import require_plugins
from dcm.sweeps.cell import CellResult
from dcm.sweeps.cell_process import CellProcess
from dcm.sweeps.plan import Plan

CAN_FORK = sys.platform == "linux"
"""On other systems, the system libraries are not fork-safe."""

_DESCRIPTORS_PER_PROCESS = 8
_RESERVED_DESCRIPTORS = 256


class LocalExecutor:
    def __init__(self, plan: Plan, job_count: int) -> None:
        self._plan = plan
        self._job_count = job_count
        self._plugins = [] if CAN_FORK else require_plugins(plan.user_rules)
        self._processes: list[CellProcess] = []
        self._running: dict[Future[CellResult], tuple[int, CellProcess]] = {}

    def run_cells(
        self, cells: Sequence[int], on_start: Callable[[], object] | None = None
    ) -> Generator[tuple[int, CellResult]]:
        """Yield cells in order of completion. `on_start` is called once the first cells are running."""
        pending = deque(cells)
        process_count = min(self._job_count, len(pending))
        _raise_descriptor_limit(_RESERVED_DESCRIPTORS + process_count * _DESCRIPTORS_PER_PROCESS)
        for _ in range(process_count):
            self._submit_cell(pending.popleft(), self._start_process())
        if on_start:
            on_start()
        while self._running:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                cell, process = self._running.pop(future)
                result = process.wait_for_result(future)
                if pending:
                    self._submit_cell(
                        pending.popleft(), self._start_process() if process.is_closed else process
                    )
                else:
                    process.close()
                yield cell, result

    def close(self) -> None:
        while self._processes:
            self._processes.pop().close()

    def _start_process(self) -> CellProcess:
        self._processes = [process for process in self._processes if not process.is_closed]
        self._processes.append(CellProcess.fork(self._plan) if CAN_FORK else CellProcess.spawn(self._plugins))
        return self._processes[-1]

    def _submit_cell(self, cell: int, process: CellProcess) -> None:
        future = (
            process.submit_inherited_cell(cell)
            if CAN_FORK
            else process.submit_task(self._plan.get_task(cell))
        )
        self._running[future] = cell, process


def _raise_descriptor_limit(required_count: int) -> None:
    """The usual soft limit of 1,024 open files is too low for a machine with 128 cores."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < required_count:
        with suppress(ValueError, OSError):  # the hard limit is lower
            resource.setrlimit(resource.RLIMIT_NOFILE, (required_count, hard_limit))
