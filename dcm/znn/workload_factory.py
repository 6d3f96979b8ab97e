"""The choice between the two Workloads of `kind = "znn"`."""

from dcm.znn.scenario import ZnnScenario
from dcm.znn.workload import ZnnWorkload


def create_workload(scenario: ZnnScenario) -> ZnnWorkload:
    if scenario.stream is None:
        return ZnnWorkload(scenario)
    from dcm.znn.streams.workload import StreamWorkload  # other runs do not pay for its imports

    return StreamWorkload(scenario)
