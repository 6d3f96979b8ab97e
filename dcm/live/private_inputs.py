"""What a live worker keeps to itself: a site's file and salt, or its own model."""

import logging
from typing import Any, NamedTuple

from dcm.consensus.round import Round
from dcm.errors import InputError
from dcm.live.node_context import NodeContext
from dcm.live.node_storage import SALT_FILE
from dcm.messages.envelope import MessageKind, SignedMessage
from dcm.messages.node import Node
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.site_files import check_site_names, load_site
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario

_logger = logging.getLogger("dcm")


def warm_up_worker(workload: Workload, first_round: Round, name: str, group: int) -> None:
    """Run round 0 on a throwaway `workload`, so that lazy imports and compilation cause no timeout later."""
    committee = first_round.committee
    worker = workload.create_worker(name, group, committee, first_round.roster.keys)
    worker.receive(SignedMessage(MessageKind.CALL, 0, committee.get_name(group), b"", b"", b""))
    worker.tick()


class PrivateInputs(NamedTuple):
    data: Any
    """A site's file or DataFrame, or None."""
    min_rows: int | None
    model: str | None

    def check_applicable(self, scenario: Scenario, name: str | None, *, is_aggregator: bool) -> None:
        """Raise InputError unless the node `name` can run with these inputs. A joining worker has no name."""
        if is_aggregator and any(value is not None for value in self):
            raise InputError("--data, --min-rows and --model are for workers, not for an aggregator's key")
        if self.data is not None:
            check_site_names(scenario, [name or ""])
        elif name in scenario.private_sites:
            raise InputError(f"the site {name} needs its file: pass --data FILE")
        elif self.min_rows is not None:
            raise InputError("--min-rows needs --data FILE")
        if self.model is not None:
            self._apply_model(create_workload(scenario))

    def create_worker(self, context: NodeContext, name: str, group: int) -> Node:
        scenario, first_round = context.scenario, context.first_round
        if self.data is None:
            warm_up_worker(self._apply_model(create_workload(scenario)), first_round, name, group)
            workload = self._apply_model(context.workload)
        else:
            site = load_site(scenario, name, self.data, context.storage.load_salt(), self.min_rows)
            workload = create_workload(scenario, {name: site})
            salt_path = context.storage.path / SALT_FILE
            _logger.warning("keep the salt private, for dcm audit --salt: %s", salt_path)
        return workload.create_worker(name, group, first_round.committee, first_round.roster.keys)

    def _apply_model(self, workload: Workload) -> Workload:
        if self.model is not None:
            if not (use_private_model := getattr(workload, "use_private_model", None)):
                raise InputError('--model needs kind = "znn", with aggregation.screen = "trust-region"')
            use_private_model(self.model)
        return workload
