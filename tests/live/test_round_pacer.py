from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from dcm.consensus.aggregator import CertifiedRound
from dcm.live.round_pacer import RoundPacer
from dcm.messages.envelope import Message, MessageKind
from dcm.messages.node import Publish, Send, SetTimer


class PacerFixture:
    """A pacer with a pace of 10 s on a manual clock, whose aggregator returns the given actions."""

    def __init__(self):
        self.now = 0
        self.latencies = {}
        self.aggregator = Mock()
        self.pacer = RoundPacer(self.aggregator, 10, self.latencies.__setitem__, lambda: self.now)

    def pass_actions(self, now, actions):
        self.now, self.aggregator.receive.return_value = now, actions
        return list(self.pacer.receive(None))


def create_publish(round_number, is_final=False, idle_round_count=0):
    next_round = SimpleNamespace(computation=SimpleNamespace(idle_round_count=idle_round_count))
    record = SimpleNamespace(round=round_number, is_final=is_final)
    return Publish(CertifiedRound(None, SimpleNamespace(record=record, next_round=next_round)))


def create_send(round_number):
    return Send(["a2"], Message(MessageKind.REPORT, round_number, "a1", b""))


def test_the_messages_and_timer_of_an_early_round_are_deferred():
    fixture, publish = PacerFixture(), create_publish(0)
    assert fixture.pass_actions(4, [publish, create_send(1), SetTimer(1)]) == [publish]
    assert fixture.pass_actions(5, [create_send(0), create_send(1)]) == [create_send(0)]
    assert not fixture.pacer.tick()
    fixture.aggregator.tick.assert_not_called()
    assert not fixture.pacer.release_due_actions()
    assert fixture.pacer.limit_timeout(60) == 5

    fixture.now = 10
    assert fixture.pacer.release_due_actions() == [create_send(1), SetTimer(1), create_send(1)]
    assert fixture.pacer.limit_timeout(60) == 60
    assert fixture.latencies == {0: 4}


@pytest.mark.parametrize(("now", "is_final"), [(25, False), (4, True)])
def test_nothing_is_deferred_after_a_late_or_final_round(now, is_final):
    actions = [create_publish(0, is_final), create_send(1)]
    assert PacerFixture().pass_actions(now, actions) == actions


def test_a_late_round_shifts_the_schedule():
    fixture = PacerFixture()
    fixture.pass_actions(25, [create_publish(0)])
    fixture.pass_actions(26, [create_publish(1)])
    assert (fixture.pacer.round_start_time, fixture.latencies) == (35, {0: 25, 1: 1})


def test_a_round_that_waits_for_a_site_is_delayed_beyond_the_pace():
    fixture = PacerFixture()
    fixture.pass_actions(1, [create_publish(0, idle_round_count=30)])
    assert fixture.pacer.round_start_time == 60
