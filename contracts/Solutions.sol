pragma solidity 0.8.39;

/// @title Access to the solution in an encoded record, and its conversion to fixed point
library Solutions {
    uint256 internal constant MAX_ENTRIES = 64;

    /// @dev The indices of fields in the encodings of a record and of its body.
    uint256 private constant BODY_FIELD = 7;
    uint256 private constant SOLUTION_FIELD = 2;
    uint256 private constant WEIGHTS_FIELD = 3;

    error EntryOutOfRange(uint256 index);

    /// @dev Returns a record's solution and weights, or nothing for either if it is malformed. Never reverts.
    function readArrays(bytes calldata record)
        internal
        pure
        returns (bytes calldata solution, bytes calldata weights)
    {
        bytes calldata body = _readField(record, BODY_FIELD);
        return (_readField(body, SOLUTION_FIELD), _readField(body, WEIGHTS_FIELD));
    }

    /// @dev Whether any weight is non-zero. In a round without a step, all are +0.
    function hasStep(bytes calldata weights) internal pure returns (bool) {
        for (uint256 offset = 0; offset < weights.length; offset += 32) {
            if (bytes32(weights[offset:]) != 0) return true;
        }
        return false;
    }

    /// @dev Converts little-endian float64 values to 18 decimals, rounding half away from zero.
    function convertEntries(bytes memory solution) internal pure returns (int256[] memory entries) {
        entries = new int256[](solution.length / 8);
        for (uint256 index = 0; index < entries.length; ++index) {
            uint256 bits = 0;
            for (uint256 i = 0; i < 8; ++i) {
                bits |= uint256(uint8(solution[8 * index + i])) << 8 * i;
            }
            // |value| = significand · 2^(exponent − 1075). Zero and subnormal values round to 0 either way.
            uint256 exponent = bits >> 52 & 0x7ff;
            require(exponent < 1023 + 195, EntryOutOfRange(index)); // 2^195 · 10^18 < 2^255
            uint256 scaled = (bits & (1 << 52) - 1 | 1 << 52) * 1e18;
            uint256 magnitude =
                exponent >= 1075 ? scaled << exponent - 1075 : ((scaled >> 1074 - exponent) + 1) >> 1;
            entries[index] = bits >> 63 == 0 ? int256(magnitude) : -int256(magnitude);
        }
    }

    /// @dev Returns the `bytes` field at `index` of an ABI-encoded tuple, or nothing if it is out of bounds.
    function _readField(bytes calldata tuple, uint256 index) private pure returns (bytes calldata) {
        uint256 size = tuple.length;
        if (size < 32 * index + 32) return tuple[:0];
        uint256 offset = uint256(bytes32(tuple[32 * index:]));
        if (offset > size - 32) return tuple[:0];
        uint256 length = uint256(bytes32(tuple[offset:]));
        return length > size - 32 - offset ? tuple[:0] : tuple[offset + 32:offset + 32 + length];
    }
}
