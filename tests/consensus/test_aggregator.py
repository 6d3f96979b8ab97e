from collections import deque

from dcm.consensus.aggregator import Aggregator, DurableRoundState
from dcm.consensus.quorum import Committee
from dcm.messages.envelope import MessageKind
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.node import Publish, Send
from dcm.messages.serialization import decode, encode
from tests.consensus.round_fixture import RoundFixture


def collect_reports_and_votes(aggregator, messages, tick_count=0):
    """Start the aggregator, deliver `messages`, and return the REPORTs and PREPAREs that it sends."""
    actions = list(aggregator.start())
    actions += [action for message in messages for action in aggregator.receive(message)]
    actions += [action for _ in range(tick_count) for action in aggregator.tick()]
    sent_messages = {action.message for action in actions if isinstance(action, Send)}
    return {message for message in sent_messages if message.kind in (MessageKind.REPORT, MessageKind.PREPARE)}


def run_round(fixture, aggregators):
    """Deliver the current round's messages without faults, and return what each aggregator publishes."""
    pending = deque((name, action) for name, node in aggregators.items() for action in node.start())
    for member in fixture.round.roster.members.values():
        recipient = fixture.round.committee.get_name(member.group)
        actions = aggregators[recipient].receive(fixture.sign_result(member.name))
        pending.extend((recipient, action) for action in actions)
    published = {}
    while pending:
        match pending.popleft():
            case name, Publish(certified_round):
                published[name] = certified_round
            case name, Send(recipients, message) if message.round == fixture.round.number:
                signed_message = fixture.sign_message(message.kind, name, message.payload)
                for recipient in filter(aggregators.__contains__, recipients):
                    actions = aggregators[recipient].receive(signed_message)
                    pending.extend((recipient, action) for action in actions)
    return published


def test_restarted_aggregator_signs_the_same_messages_for_different_input():
    fixture = RoundFixture()
    reports = [fixture.sign_report(group) for group in (1, 2, 3, 4)]
    original = Aggregator("a1", fixture.round, None)
    results = [fixture.sign_result("w1.1"), fixture.sign_result("w1.2")]
    expected = collect_reports_and_votes(original, [*results, *reports])
    assert len(expected) == 2

    other_input = [results[0], *reports[1:]]
    stored_state = decode(encode(original.durable_state), DurableRoundState)
    restarted = Aggregator("a1", fixture.round, None, None, stored_state)
    assert collect_reports_and_votes(restarted, other_input, tick_count=10) == expected
    without_state = collect_reports_and_votes(
        Aggregator("a1", fixture.round, None), other_input, tick_count=10
    )
    assert (len(without_state), without_state & expected) == (2, set())


def test_round_is_certified_when_names_indices_and_groups_are_unrelated():
    fixture = RoundFixture({"north": 3, "a1": 4, "west": 1, "east": 2})
    aggregators = {name: Aggregator(name, fixture.round, None) for name in fixture.round.committee.names}
    published = run_round(fixture, aggregators)
    assert published.keys() == aggregators.keys()
    for decision, round_result in published.values():
        fixture.round.verify_decision(decision)
        assert [group_results.group for group_results in round_result.groups] == [1, 2, 3, 4]
        assert [result.sender for result in round_result.groups[3].results] == ["w4.1", "w4.2"]


def test_aggregator_uses_the_committee_of_its_current_round():
    fixture = RoundFixture()
    committee = fixture.round.committee
    fixture.keys["a5"] = Secp256k1Scheme().generate_key()
    groups = {"a1": 1, "a5": 2, "a3": 3, "a4": 4}
    next_committee = Committee(committee.codec, [fixture.keys[name].public for name in groups], groups)
    # The aggregators get this result from the round's cache, so they enter a round in which a5 replaces a2.
    round_result = fixture.round.build_record([fixture.sign_report(group) for group in (1, 2, 3, 4)])
    round_result.next_round.committee = next_committee
    aggregators = {name: Aggregator(name, fixture.round, None) for name in committee.names}
    run_round(fixture, aggregators)
    assert aggregators["a1"].peers == ["a5", "a3", "a4"]
    assert {"a2", "a5"} & aggregators["a1"].keys.keys() == {"a5"}

    fixture.round = round_result.next_round
    del aggregators["a2"]
    aggregators["a5"] = Aggregator("a5", fixture.round, None)
    published = run_round(fixture, aggregators)
    assert published.keys() == groups.keys()
    assert [group_results.group for group_results in published["a1"].result.groups] == [1, 2, 3, 4]
