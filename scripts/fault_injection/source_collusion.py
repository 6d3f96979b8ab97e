"""Aggregator attacks on a stream. Some need a second sample, which an equivocating source supplies."""

from collections.abc import Sequence

from msgspec.structs import replace

import dcm
from dcm.consensus.attacks import AggregatorAttackContext
from dcm.consensus.report import GroupReport
from dcm.messages.envelope import Message, MessageKind, decode_unverified
from dcm.messages.node import Action, Send
from dcm.messages.serialization import decode, encode


def _omit_reports(actions: Sequence[Action]) -> list[Action]:
    return [
        action
        for action in actions
        if not (isinstance(action, Send) and action.message.kind is MessageKind.REPORT)
    ]


def _broadcast_report(context: AggregatorAttackContext, report: GroupReport) -> Send:
    aggregator = context.aggregator
    return Send(
        aggregator.committee.names,
        Message(MessageKind.REPORT, aggregator.round.number, aggregator.name, encode(report)),
    )


@dcm.aggregator_attack("swap-sample")
def swap_sample(context: AggregatorAttackContext) -> Sequence[Action]:
    """Withhold the report until a peer's has another sample, then screen the results against that one."""
    aggregator, received, actions = context.aggregator, context.received, _omit_reports(context.actions)
    collector = aggregator.collector
    if not (received and collector.sample and aggregator.reports.get(received.sender) is received):
        return actions
    raw_sample = decode(received.payload, GroupReport).sample
    if not raw_sample or (data := decode_unverified(raw_sample).payload) in (b"", collector.sample.payload):
        return actions
    results = collector.select_results()
    findings = aggregator.round.copy_without_cache().compute_findings(collector.group, results, data)
    report = GroupReport(tuple(result.raw for result in results), findings, sample=raw_sample)
    return [*actions, _broadcast_report(context, report)]


@dcm.aggregator_attack("call-everyone")
def call_every_worker(context: AggregatorAttackContext) -> Sequence[Action]:
    """Send each CALL, with this aggregator's sample, to the workers of all groups and to the source."""
    recipients = [*context.aggregator.round.roster.members, "s1"]
    return [
        Send(recipients, action.message)
        if isinstance(action, Send) and action.message.kind is MessageKind.CALL
        else action
        for action in context.actions
    ]


@dcm.aggregator_attack("omit-sample")
def omit_sample(context: AggregatorAttackContext) -> Sequence[Action]:
    """Report a timeout in every round, at the first tick or with the honest report."""
    actions = context.rewrite_report(lambda report: replace(report, results=(), findings=b"", sample=b""))
    is_waiting = context.received is None and context.aggregator.is_waiting_for_sample
    return [*actions, _broadcast_report(context, GroupReport((), b""))] if is_waiting else actions
