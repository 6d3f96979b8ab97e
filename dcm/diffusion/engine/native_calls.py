"""The two operations that numba lacks: a cheap call through a function pointer, and `**arguments`."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import intrinsic

from dcm.diffusion.engine.numba_types import INBOX_RULE, NODE_RULE, SAMPLE_RULE, STAGE

# numba's own annotations would make callers pass `typing_context`.
_define_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_SIGNATURES = {signature.args: signature for signature in (STAGE, SAMPLE_RULE, INBOX_RULE, NODE_RULE)}


def get_address(dispatcher: Any) -> int:
    """Return the address for `call_address`. The caller must keep the dispatcher alive."""
    (result,) = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@_define_intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a separately compiled function that has one of `_SIGNATURES`, and propagate its exceptions.

    This lets each stage be compiled and cached independently of the others. numba's first-class functions
    would do the same, but passing one in from Python takes 0.1 ms. For two stages that is 0.21 ms per call:
    6% of a block of diffusion LMS on 15 nodes, and 70% of a signed node's entire round (0.29 ms).
    """
    callee = _SIGNATURES[tuple(arguments)]

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(callee.return_type, callee.args)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        status, result = convention.call_function(
            builder, function, callee.return_type, callee.args, unpacked
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return callee.return_type(types.int64, arguments), generate_code


@_define_intrinsic
def read_arguments(typing_context: Any, parameters: Any, prototype: Any) -> Any:
    """Return the tuple `prototype` with each number replaced by that entry of `parameters`, cast to its type.

    Numbers thus reach a rule at run time, and one compilation serves all their values. Strings are constants.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, result = context.make_array(parameters)(context, builder, values[0]).data, values[1]
        for index, item_type in enumerate(prototype):
            if isinstance(item_type, types.Number | types.Boolean):
                number = builder.load(builder.gep(data, [context.get_constant(types.intp, index)]))
                item = context.cast(builder, number, types.float64, item_type)
                result = builder.insert_value(result, item, index)
        return result

    return prototype(parameters, prototype), generate_code
