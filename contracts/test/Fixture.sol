pragma solidity 0.8.39;

import {Ledger} from "../Ledger.sol";
import {Membership} from "../Membership.sol";

/// @dev The cheatcodes that these tests use.
interface Vm {
    struct Log {
        bytes32[] topics;
        bytes data;
        address emitter;
    }

    function addr(uint256 key) external pure returns (address);
    function sign(uint256 key, bytes32 digest) external pure returns (uint8 v, bytes32 r, bytes32 s);
    function assume(bool condition) external pure;
    function prank(address sender) external;
    function deal(address account, uint256 balance) external;
    function warp(uint256 timestamp) external;
    function expectRevert(bytes calldata reason) external;
    function recordLogs() external;
    function getRecordedLogs() external returns (Log[] memory);
    function record() external;
    function accesses(address target) external returns (bytes32[] memory reads, bytes32[] memory writes);
    function deployCode(string calldata artifact, bytes calldata arguments) external returns (address);
}

/// @dev A ledger whose aggregators have the private keys 1, 2, ..., and functions that certify records.
abstract contract Fixture {
    Vm internal constant vm = Vm(address(uint160(uint256(keccak256("hevm cheat code")))));

    bytes32 internal constant RUN_ID = "run";

    Ledger internal ledger;

    function createAddresses(uint256 count) internal pure returns (address[] memory list) {
        list = new address[](count);
        for (uint256 i = 0; i < count; ++i) {
            list[i] = vm.addr(i + 1);
        }
    }

    /// @dev Deploys the bytecode that ships. After a change to the source, run scripts/build_contracts.py.
    function deployLedger(address[] memory aggregators, uint32 founderCount) internal returns (Ledger) {
        bytes memory arguments = abi.encode(RUN_ID, bytes32("scenario"), aggregators, "dsa", founderCount);
        return Ledger(vm.deployCode("../chain/artifacts/2/Ledger.json", arguments));
    }

    function createAdmissions(string memory worker, uint16 group, bytes memory publicKey)
        internal
        pure
        returns (Membership.Admission[] memory list)
    {
        list = new Membership.Admission[](1);
        list[0] = Membership.Admission(worker, group, keccak256(publicKey));
    }

    function wrapInArray(bytes memory item) internal pure returns (bytes[] memory list) {
        list = new bytes[](1);
        list[0] = item;
    }

    function sliceRecords(bytes[] memory records, uint256 start, uint256 end)
        internal
        pure
        returns (bytes[] memory slice)
    {
        slice = new bytes[](end - start);
        for (uint256 i = start; i < end; ++i) {
            slice[i - start] = records[i];
        }
    }

    /// @dev Returns an empty record for the ledger's next round.
    function createEmptyRecord() internal view returns (Ledger.Record memory record) {
        (record.round, record.previous) = (ledger.rounds(), ledger.head());
    }

    function encodeRecord(Ledger.Record memory record) internal pure returns (bytes memory) {
        return abi.encode(
            record.round,
            record.previous,
            record.isFinal,
            record.admitted,
            record.silenced,
            record.replaced,
            record.evidence,
            record.body
        );
    }

    /// @dev Returns the ledger's next `count` records.
    function createRecords(uint256 count, bool isFinal, bytes memory body)
        internal
        view
        returns (bytes[] memory records)
    {
        records = new bytes[](count);
        Ledger.Record memory record = createEmptyRecord();
        record.body = body;
        for (uint256 i = 0; i < count; ++i) {
            record.isFinal = isFinal && i == count - 1;
            records[i] = encodeRecord(record);
            (record.round, record.previous) = (record.round + 1, keccak256(records[i]));
        }
    }

    function computeVoteHash(bytes memory record, uint64 view_) internal view returns (bytes32) {
        uint64 round = abi.decode(record, (uint64));
        return computeVoteHash("COMMIT", round, view_, keccak256(record));
    }

    function computeVoteHash(string memory phase, uint64 round, uint64 view_, bytes32 digest)
        internal
        view
        returns (bytes32)
    {
        return keccak256(abi.encode(phase, block.chainid, ledger, RUN_ID, round, view_, digest));
    }

    function signVote(uint256 key, bytes32 voteHash) internal pure returns (bytes memory) {
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(key, voteHash);
        return abi.encodePacked(r, s, v);
    }

    function createVotes(bytes32 voteHash, uint256 count) internal pure returns (bytes[] memory signatures) {
        signatures = new bytes[](count);
        for (uint256 i = 0; i < count; ++i) {
            signatures[i] = signVote(i + 1, voteHash);
        }
    }

    /// @dev Submits a batch in view 0. Returns the selector of the revert error, or zero on success.
    function trySubmit(bytes[] memory records, bytes[] memory signatures) internal returns (bytes4) {
        try ledger.submit(records, 0, signatures) {
            return 0;
        } catch (bytes memory reason) {
            return reason.length == 0 ? bytes4("none") : bytes4(reason);
        }
    }

    /// @dev Submits a batch with a valid certificate.
    function trySubmit(bytes[] memory records) internal returns (bytes4) {
        return
            trySubmit(records, createVotes(computeVoteHash(records[records.length - 1], 0), ledger.quorum()));
    }

    function submitRecord(Ledger.Record memory record) internal {
        require(trySubmit(wrapInArray(encodeRecord(record))) == 0, "a certified record was rejected");
    }

    function createRegistrations(uint16 group, bytes memory publicKey, bytes memory proof)
        internal
        pure
        returns (Membership.Registration[] memory list)
    {
        list = new Membership.Registration[](1);
        list[0] = Membership.Registration(group, publicKey, proof);
    }

    function admitWorker(string memory worker, uint16 group, bytes memory publicKey) internal {
        Ledger.Record memory record = createEmptyRecord();
        record.admitted = createAdmissions(worker, group, publicKey);
        submitRecord(record);
    }

    function silenceWorker(string memory worker) internal {
        Ledger.Record memory record = createEmptyRecord();
        record.silenced = new string[](1);
        record.silenced[0] = worker;
        submitRecord(record);
    }
}
