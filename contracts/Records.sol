pragma solidity 0.8.39;

/// @title Access to an encoded record without decoding it
/// @notice A record is `abi.encode(uint64 round, bytes32 previous, bool isFinal, Admission[] admitted,
/// string[] silenced, Replacement[] replaced, bytes32 evidence, bytes body)`. Its digest is its keccak256.
/// @dev Decoding a record and re-encoding it as an event takes about a thousand instructions, or milliseconds
/// on py-evm. Nearly every record is body-only (its three lists are empty), and can be logged by copying.
library Records {
    /// @dev The first twelve words of a record. The last four are valid only if it is body-only.
    struct Header {
        uint64 round;
        bytes32 previous;
        bool isFinal;
        uint256 admittedOffset;
        uint256 silencedOffset;
        uint256 replacedOffset;
        bytes32 evidence;
        uint256 bodyOffset;
        uint256 admittedLength;
        uint256 silencedLength;
        uint256 replacedLength;
        uint256 bodyLength;
    }

    uint256 private constant HEADER_SIZE = 12 * 32;

    error RecordTooShort(uint256 size);

    function readHeader(bytes calldata record) internal pure returns (Header calldata header) {
        require(record.length >= HEADER_SIZE, RecordTooShort(record.length));
        // Only a cast, within the length just checked. Each field is still validated when it is read.
        // slither-disable-next-line assembly
        assembly ("memory-safe") {
            header := record.offset
        }
    }

    /// @dev Whether a record of `size` bytes consists of only this header and a body.
    function isBodyOnly(Header calldata header, uint256 size) internal pure returns (bool) {
        // `readHeader` has checked that size >= HEADER_SIZE.
        unchecked {
            uint256 offsetDifference = (header.admittedOffset ^ 8 * 32) | (header.silencedOffset ^ 9 * 32)
                | (header.replacedOffset ^ 10 * 32) | (header.bodyOffset ^ 11 * 32);
            uint256 listLengths = header.admittedLength | header.silencedLength | header.replacedLength;
            return offsetDifference | listLengths == 0 && header.bodyLength <= size - HEADER_SIZE;
        }
    }

    /// @dev Logs a body-only record as `emit` would log an event with the indexed fields round and digest,
    /// then isFinal, admitted, silenced, evidence and body. That data is the record from word 4 on, with its
    /// first five words replaced.
    function logBodyOnly(Header calldata header, bytes32 selector, bytes32 digest) internal {
        // Uses memory beyond the free pointer as scratch space. Reads only what `isBodyOnly` checked.
        // slither-disable-next-line assembly
        assembly ("memory-safe") {
            let data := mload(0x40)
            let size := add(0x100, calldataload(add(header, 0x160)))
            calldatacopy(data, add(header, 0x80), size)
            mstore(add(data, size), 0) // The body's padding.
            mstore(data, calldataload(add(header, 0x40)))
            mstore(add(data, 0x20), 0xa0)
            mstore(add(data, 0x40), 0xc0)
            mstore(add(data, 0x60), calldataload(add(header, 0xc0)))
            mstore(add(data, 0x80), 0xe0)
            log3(data, and(add(size, 31), not(31)), selector, calldataload(header), digest)
        }
    }
}
