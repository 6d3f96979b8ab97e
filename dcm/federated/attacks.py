"""The [[attacks]] of a federated scenario. A site's attack wraps the honest site."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self, override

from pydantic import model_validator

from dcm import registry
from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.node_names import name_founding_aggregators
from dcm.errors import InputError, describe_unknown_name
from dcm.federated.computation import GROUP_COUNT
from dcm.federated.contribution import SiteData
from dcm.federated.messages import COMMITMENT_SIZE
from dcm.federated.settings import SiteDataSettings
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Node, Send
from dcm.registry import Rule
from dcm.workload.attack_settings import ScheduledAttackSettings

AGGREGATOR_NAMES = tuple(name_founding_aggregators(GROUP_COUNT))

_PAYLOAD_REWRITES: Mapping[str, Callable[[bytes], bytes]] = {
    "malformed": lambda payload: payload[:-1],
    "wrong-mask": lambda payload: payload[::-1] if len(payload) > COMMITMENT_SIZE else payload,
}
SITE_ATTACKS = ("crash", "false-data", *_PAYLOAD_REWRITES)


class AttackSettings(ScheduledAttackSettings):
    @override
    def get_rules(self) -> Sequence[Rule]:
        return [registry.aggregator_attack[self.kind]] if set(self.nodes) & set(AGGREGATOR_NAMES) else []

    def create_aggregator_attack(self) -> ScheduledAttack:
        return ScheduledAttack(self.bind_rule(*self.get_rules()), self.start, self.stop)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if set(self.nodes) - set(AGGREGATOR_NAMES) and self.kind not in SITE_ATTACKS:
            raise InputError(describe_unknown_name("site attack", self.kind, SITE_ATTACKS))
        for rule in self.get_rules():
            if rule.is_builtin and rule.module_name != ScheduledAttack.__module__:
                raise InputError(f"{self.kind!r} falsifies findings, which a federated report does not have")
        return self


def falsify_data(settings: SiteDataSettings, data: SiteData) -> SiteData:
    """Double the site's readings, and keep the file to which it commits."""
    observations = data.rows.observations
    rows = data.rows._replace(observations=observations._replace(values=2 * observations.values))
    return SiteData.from_rows(settings, data.file, rows)


class FaultySite:
    """While `attack` is active, `attacker` answers in place of `site`, through the attack's rewrite."""

    def __init__(self, site: Node, attacker: Node, attack: AttackSettings) -> None:
        self.name = site.name
        self._site = site
        self._attacker = attacker
        self._attack = attack

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return self._site.keys

    def start(self) -> Sequence[Action]:
        return ()

    def tick(self) -> Sequence[Action]:
        return ()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        attack, honest_actions = self._attack, self._site.receive(message)
        if not attack.start <= message.round < (attack.stop or message.round + 1):
            return honest_actions
        rewrite = _PAYLOAD_REWRITES.get(attack.kind, bytes)
        return [
            Send(action.to, action.message._replace(payload=rewrite(action.message.payload)))
            for action in self._attacker.receive(message)
            if isinstance(action, Send) and attack.kind != "crash"
        ]
