"""The rounds of a small consortium whose private keys the test holds."""

from itertools import zip_longest

import numpy as np
import pytest
from msgspec.structs import replace

import dcm
from dcm.consensus.collector import ResultCollector
from dcm.consensus.computation import ValidationStage
from dcm.consensus.node_names import name_successor
from dcm.consensus.quorum import Certificate, Committee
from dcm.consensus.record import Handover
from dcm.consensus.roster import Member, Registration, WorkerRoster
from dcm.consensus.round import Round
from dcm.consensus.succession import Approval
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SigningDomain, VotePayload
from dcm.messages.keys import Ed25519Scheme, Secp256k1Scheme, keccak
from dcm.messages.serialization import encode, encode_with_optional_tail, pack_matrix
from dcm.scenarios.kinds import create_workload

DOMAIN = SigningDomain(b"r" * 32, 1, b"c" * 20)


def create_applicant(group=1, domain=DOMAIN):
    key = Ed25519Scheme().generate_key()
    return key, Registration.create(domain, key, group, b"s" * 20)


class RoundFixture:
    """Four groups, each with two workers and a spare seat. `aggregator_groups` maps names to groups."""

    def __init__(self, aggregator_groups=None):
        groups = [{"model": "znn1", "workers": 2, "spare_seats": 1}] * 4
        workload = create_workload(dcm.load("paper", {"groups": groups, "aggregation.screen": "verify"}))
        aggregator_keys = [Secp256k1Scheme().generate_key() for _ in groups]
        committee = Committee(
            EnvelopeCodec(DOMAIN), [key.public for key in aggregator_keys], aggregator_groups
        )
        self.keys = dict(zip(committee.names, aggregator_keys, strict=True))
        self.keys |= {name: Ed25519Scheme().generate_key() for name, _ in workload.founders}
        founders = [Member(name, group, self.keys[name].public) for name, group in workload.founders]
        roster = WorkerRoster(workload.capacity, workload.is_open).admit_members(founders)
        self.round = Round(committee, Ed25519Scheme(), roster, workload.create_computation(), bytes(32))

    def solve_step(self, group):
        return self.round.computation.state.get_system(group).solve()

    def sign_message(self, kind, sender, payload, round_number=None, key=None):
        message = Message(kind, self.round.number if round_number is None else round_number, sender, payload)
        return self.round.committee.codec.sign_and_verify(message, key or self.keys[sender])

    def sign_result(self, name, bias=0.0, **options):
        step = self.solve_step(self.round.roster.members[name].group)
        return self.sign_message(MessageKind.RESULT, name, pack_matrix(np.asarray(step + bias)), **options)

    def build_report(self, group, results=None):
        if results is None:
            results = [self.sign_result(name) for name in self.round.roster.active[group]]
        return ResultCollector(group, self.round).build_report(results)

    def sign_report(self, group, report=None):
        payload = encode_with_optional_tail(report or self.build_report(group))
        return self.sign_message(MessageKind.REPORT, self.round.committee.get_name(group), payload)

    def get_violated_rule(self, report):
        """Return the rule that `report` violates as the report of group 1."""
        with pytest.raises(ProtocolViolation) as raised:
            self.round.validate_report(self.sign_report(1, report), ValidationStage.AUDIT)
        return raised.value.rule

    def advance_round(self, first_report=None):
        """Complete a round in which group 1 sends `first_report`."""
        reports = [self.sign_report(1, first_report), *map(self.sign_report, (2, 3, 4))]
        round_result = self.round.build_record(reports)
        self.round = round_result.next_round
        return round_result

    def sign_vote(self, kind, sender, view, digest, **options):
        return self.sign_message(kind, sender, encode(VotePayload(view, digest)), **options)

    def certify_record(self, record, signers, round_number):
        vote = VotePayload(0, keccak(record))
        encoded_vote = self.round.committee.codec.encode_vote(MessageKind.COMMIT, round_number, vote)
        return Certificate(
            vote, tuple((name, self.keys[name].sign(encoded_vote)) for name in sorted(signers))
        )

    def advance_with_approvals(self, *approvals_by_group):
        """Complete a round in which group g + 1 carries `approvals_by_group[g]`."""
        reports = [
            self.sign_report(group, replace(self.build_report(group), approvals=tuple(approvals)))
            for group, approvals in zip_longest((1, 2, 3, 4), approvals_by_group, fillvalue=())
        ]
        round_result = self.round.build_record(reports)
        self.round = round_result.next_round
        return round_result

    def replace_aggregator(self, name, signers):
        """Complete a round that replaces `name`, and return its handover, certified by `signers`."""
        key = self.keys[name_successor(name)] = Secp256k1Scheme().generate_key()
        round_result = self.advance_with_approvals(*[[Approval(name, key.public.data)]] * 3)
        record = round_result.proposal.record
        return Handover(record, self.certify_record(record, signers, round_result.record.round))
