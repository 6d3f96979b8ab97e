"""Forges messages from outside the honest stages.

In a trial, `forge_messages` runs between the stages that compute messages and those that consume them. It
writes each forged message to an additional row of `NodeArrays.messages` and redirects the link to that row.
"""

import math
from typing import NamedTuple

import numpy as np

from dcm.diffusion.engine.arrays import NodeArrays
from dcm.diffusion.experiment import Experiment
from dcm.numerics.array_types import BoolArray, FloatArray, IntArray
from dcm.numerics.vector_operations import copy_vector

SCALE, ECHO, OFFSET = range(3)
"""Indices into an attacker's coefficients. The offset vector starts at `OFFSET`."""


class ForgeryBlock(NamedTuple):
    """How messages are forged, indexed [round, attacker]. A single row applies to every round of a block."""

    is_active: BoolArray
    coefficients: FloatArray
    confidence: FloatArray


class AttackedLinks(NamedTuple):
    """The links from attackers to their neighbours in the same cluster."""

    links: IntArray
    receivers: IntArray
    senders: IntArray
    attacker_indices: IntArray  # the sender's column in a `ForgeryBlock`
    carries_fits: bool  # whether a message is (weights, sigma)


def find_attacked_links(experiment: Experiment, attackers: BoolArray) -> AttackedLinks:
    receivers, senders = experiment.graph.links
    links = np.flatnonzero(attackers[senders] & experiment.is_peer_link)
    attacker_indices = np.cumsum(attackers)[senders[links]] - 1
    return AttackedLinks(
        links, receivers[links], senders[links], attacker_indices, experiment.estimator.pools_fits
    )


def add_forgery_rows(arrays: NodeArrays, attacked: AttackedLinks) -> NodeArrays:
    """Extend the initial `messages` by one row per attacked link."""
    row_count = len(arrays.messages) + len(attacked.links)
    return arrays._replace(
        messages=np.zeros((row_count, arrays.messages.shape[1])), is_usable=np.zeros(row_count, np.bool_)
    )


def forge_messages(arrays: NodeArrays, attacked: AttackedLinks, block: ForgeryBlock, row: int) -> None:
    """Apply row `row` of the block. An attacker's link to itself keeps the genuine message."""
    for index in range(len(attacked.links)):
        sender, attacker = attacked.senders[index], attacked.attacker_indices[index]
        message_row = sender
        if block.is_active[row, attacker]:
            message_row = len(arrays.node_indices) + index
            copy_vector(arrays.messages[sender], arrays.messages[message_row])
            forge_message(
                arrays.messages[message_row],
                block.coefficients[row, attacker],
                block.confidence[row, attacker],
                arrays.estimates[attacked.receivers[index]],
                attacked.carries_fits,
            )
        arrays.sender_rows[attacked.links[index]] = message_row


def forge_message(
    message: FloatArray, coefficients: FloatArray, confidence: float, estimate: FloatArray, is_fit: bool
) -> None:
    """message <- scale message + echo estimate + offset, where `estimate` is the receiver's.

    The estimate and the offset repeat to the length of the message. `confidence` multiplies the precision:
    every entry of a sum of squares, or 1 / sigma^2 of a fit.
    """
    scale, echo, offset = coefficients[SCALE], coefficients[ECHO], coefficients[OFFSET:]
    factor = 1.0 if is_fit else confidence
    for i in range(len(message) - is_fit):
        forged = scale * message[i] + echo * estimate[i % len(estimate)] + offset[i % len(offset)]
        message[i] = factor * forged
    if is_fit:
        message[-1] /= math.sqrt(confidence)
