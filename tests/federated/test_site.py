"""A site against a quorum of aggregators that certifies whatever it likes."""

import numpy as np
import pytest
from msgspec.structs import replace

import dcm
from dcm.consensus.record import WorkRequest
from dcm.federated.evaluation import EvaluationPoint
from dcm.federated.messages import SumRequest
from dcm.messages.envelope import Message, MessageKind, SignedMessage
from dcm.messages.serialization import decode, encode
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.site_files import load_site
from tests.federated.fixtures import SIGNED, create_scenario, generate_sites

FRAMES = generate_sites()


class RecordedRun:
    def __init__(self):
        self.rounds = []
        with dcm.deploy(create_scenario(settings=SIGNED | {"max_iterations": 8}), data=FRAMES) as deployment:
            self.deployment, self.first_round = deployment, deployment.recorder.statistics.next_round
            deployment.run(watch=self.rounds.append)
            self.decisions = list(map(deployment.recorder.evidence.read_decision, range(len(self.rounds))))

    def create_site(self, rows=FRAMES["north"]):
        scenario, salt = self.deployment.scenario, self.deployment.sites["north"].file.salt
        workload = create_workload(scenario, {"north": load_site(scenario, "north", rows, salt)})
        return workload.create_worker("north", 1, self.first_round.committee, self.first_round.roster.keys)

    def create_call(self, round_number, annex=None):
        decision = self.decisions[round_number - 1]
        annex = self.rounds[round_number - 1].annex if annex is None else annex
        payload = encode(WorkRequest(decision.proposal.record, decision.certificate, annex))
        return SignedMessage(MessageKind.CALL, round_number, "a1", payload, b"", b"")

    def get_request(self, round_number):
        return decode(self.rounds[round_number - 1].content.worker_state, SumRequest)


@pytest.fixture(scope="module")
def recorded_run():
    return RecordedRun()


@pytest.fixture
def send_request(monkeypatch):
    """Delivers any request as if a quorum had certified it, and returns the payloads of the replies."""
    round_numbers = iter(range(1, 100))

    def send(site, request):
        monkeypatch.setattr(site, "_verify_request", lambda committee, call: request)
        actions = site.receive(SignedMessage(MessageKind.CALL, next(round_numbers), "a1", b"", b"", b""))
        return [action.message.payload for action in actions]

    return send


def shift_parameters(run, request):
    point = EvaluationPoint.decode(run.deployment.scenario.data, request.parameters)
    return replace(request, parameters=point._replace(weights=point.weights + 1).encode())


def test_a_restarted_site_repeats_its_recorded_payload(recorded_run):
    site, restarted_site = recorded_run.create_site(), recorded_run.create_site()
    site.receive(recorded_run.create_call(3))
    restarted_site.restore_state(site.durable_state)
    (reply,) = restarted_site.receive(recorded_run.create_call(3))
    assert reply.message.payload == recorded_run.rounds[3].groups[0].results[0].payload


def test_uncertified_parameters_get_no_answer(recorded_run):
    annex = encode(shift_parameters(recorded_run, recorded_run.get_request(3)))
    assert recorded_run.create_site().receive(recorded_run.create_call(3, annex)) == ()


def test_an_iteration_gets_one_answer_even_across_a_restart(recorded_run, send_request):
    site, restarted_site, request = (
        recorded_run.create_site(),
        recorded_run.create_site(),
        recorded_run.get_request(3),
    )
    assert send_request(site, request) == send_request(site, request) != []
    restarted_site.restore_state(site.durable_state)
    for node in (site, restarted_site):
        assert send_request(node, shift_parameters(recorded_run, request)) == []
        assert send_request(node, recorded_run.get_request(2)) == []


def test_a_site_answers_at_most_max_iterations_times(recorded_run, send_request):
    site, request = recorded_run.create_site(), recorded_run.get_request(3)
    replies = [send_request(site, replace(request, iteration=iteration)) for iteration in range(1, 12)]
    assert list(map(len, replies)) == [1] * 8 + [0] * 3


def test_other_parameters_get_other_masks_even_if_the_journal_is_lost(recorded_run, send_request):
    request = recorded_run.get_request(3)
    first, second = (
        np.frombuffer(send_request(recorded_run.create_site(), variant)[0], "<u8")
        for variant in (request, shift_parameters(recorded_run, request))
    )
    assert (first != second).all()


def test_a_site_verifies_that_each_peer_signed_its_key(recorded_run, send_request):
    request, committee = recorded_run.get_request(1), recorded_run.first_round.committee
    north, south, east = request.commitments
    payload = recorded_run.rounds[0].groups[1].results[0].payload
    aggregator_key = recorded_run.deployment.private_keys[committee.keys["a1"].data]
    forged = committee.codec.sign_message(Message(MessageKind.RESULT, 0, "south", payload), aggregator_key)
    for commitments in [(north,), (north, east), (north, east, east), (north, forged, east)]:
        assert send_request(recorded_run.create_site(), replace(request, commitments=commitments)) == []
    assert send_request(recorded_run.create_site(), replace(request, commitments=(north, south, east)))


def test_a_site_with_a_changed_file_refuses_to_continue(recorded_run):
    changed_site = recorded_run.create_site(FRAMES["north"][1:])
    with pytest.raises(dcm.InputError, match="do not match the site's commitment"):
        changed_site.restore_state(recorded_run.create_site().durable_state)
    with pytest.raises(dcm.InputError, match="do not match the site's commitment"):
        changed_site.receive(recorded_run.create_call(2))
