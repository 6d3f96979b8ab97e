"""The compiled drivers of the stages: one for a signed node, and one for a block of a trial's rounds."""

import math
from collections.abc import Callable

from dcm.diffusion.engine.arrays import ErrorAccumulator, NodeArrays, RoundInputs, RuleBinding, StageTable
from dcm.diffusion.engine.forgery import OFFSET, AttackedLinks, forge_messages
from dcm.diffusion.engine.native_calls import call_address
from dcm.diffusion.engine.stages import Lengths, has_lengths
from dcm.diffusion.engine.trial_inputs import InputBlock, get_round_inputs, get_row_index
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.numerics.vector_operations import compute_squared_distance, compute_two_dot_products

type RoundLoop = Callable[[NodeArrays, InputBlock, StageTable, AttackedLinks, ErrorAccumulator], None]


def run_stages(arrays: NodeArrays, inputs: RoundInputs, table: StageTable, start: int, stop: int) -> None:
    for stage in range(start, stop):
        binding = RuleBinding(table.parameters[stage], table.rule_addresses[stage])
        call_address(table.stage_addresses[stage], (arrays, inputs, binding))


def build_round_loop(lengths: Lengths) -> RoundLoop:
    def run_rounds(
        arrays: NodeArrays,
        block: InputBlock,
        table: StageTable,
        attacked_links: AttackedLinks,
        accumulator: ErrorAccumulator,
    ) -> None:
        node_count, input_count = len(arrays.node_indices), block.regressors.shape[2]
        assert has_lengths(arrays, input_count, lengths)
        assert block.forgeries.coefficients.shape[2] == OFFSET + input_count
        for round_index in range(len(block.measurements)):
            inputs = get_round_inputs(block, round_index)
            errors = accumulator.errors[inputs.round_number]
            if len(block.noiseless):  # the excess mean-square error, before adapting to the sample
                _add_prediction_errors(
                    errors,
                    block.noiseless[round_index],
                    inputs.regressors,
                    arrays.estimates,
                    accumulator.honest,
                )

            run_stages(arrays, inputs, table, 0, table.send_index)
            forgery_row = get_row_index(block.forgeries.is_active, round_index)
            forge_messages(arrays, attacked_links, block.forgeries, forgery_row)
            run_stages(arrays, inputs, table, table.send_index, len(table.stage_addresses))
            if arrays.is_cancelled[0]:
                return
            accumulator.completed_rounds[0] = inputs.round_number + 1

            if not len(block.noiseless):  # the mean-square deviation
                for row in range(node_count):
                    error = compute_squared_distance(
                        arrays.estimates[row, :input_count], accumulator.truth[row]
                    )
                    _add_error(errors, error, accumulator.honest[row])
            if inputs.round_number >= accumulator.steady_state_start:
                for row in range(node_count):
                    for i in range(arrays.estimates.shape[1]):
                        accumulator.steady_state_sum[row, i] += arrays.estimates[row, i]

    return run_rounds


def _add_prediction_errors(
    errors: FloatArray,
    noiseless: FloatArray,
    regressors: FloatArray,
    estimates: FloatArray,
    honest: BoolArray,
) -> None:
    """Add the squared prediction error of each node whose `noiseless` is not NaN, in row order."""
    for pair in range((len(noiseless) + 1) // 2):
        row, next_row = 2 * pair, min(2 * pair + 1, len(noiseless) - 1)
        prediction, next_prediction = compute_two_dot_products(
            regressors[row], estimates[row], regressors[next_row], estimates[next_row]
        )
        if not math.isnan(noiseless[row]):
            _add_error(errors, (noiseless[row] - prediction) ** 2, honest[row])
        if next_row > row and not math.isnan(noiseless[next_row]):
            _add_error(errors, (noiseless[next_row] - next_prediction) ** 2, honest[next_row])


def _add_error(errors: FloatArray, error: float, is_honest: bool) -> None:
    errors[0] += error
    if is_honest:
        errors[1] += error
