pragma solidity 0.8.39;

import {Committee} from "../Committee.sol";
import {Ledger} from "../Ledger.sol";
import {Votes} from "../Votes.sol";
import {Fixture} from "./Fixture.sol";

/// @dev Aggregators are identified by their private keys. The founding ones are 1 to 4.
contract ReplacementTest is Fixture {
    function setUp() public {
        ledger = deployLedger(createAddresses(4), 0);
    }

    function test_SuccessorVotesAndTheRetiredKeyDoesNot() public {
        require(trySubmitAs(wrapInArray(createReplacementRecord(2, vm.addr(5))), [1, 2, 3]) == 0);
        require(ledger.groupOf(vm.addr(2)) == 0 && ledger.hasServed(vm.addr(2)));
        require(ledger.groupOf(vm.addr(5)) == 2 && ledger.currentAggregators()[1] == vm.addr(5));
        require(ledger.aggregators()[1] == vm.addr(2), "the founding list changed");

        bytes[] memory records = createRecords(1, false, "");
        require(trySubmitAs(records, [1, 2, 3]) == Votes.UnknownSigner.selector);
        require(trySubmitAs(records, [5, 2, 3]) == Votes.UnknownSigner.selector);
        require(trySubmitAs(records, [1, 5, 3]) == 0 && ledger.rounds() == 2);
    }

    function test_SuccessorCannotCertifyItsOwnReplacement() public {
        bytes[] memory records = wrapInArray(createReplacementRecord(2, vm.addr(5)));
        require(trySubmitAs(records, [1, 5, 3]) == Votes.UnknownSigner.selector);
    }

    function test_RecordWithAReplacementEndsItsBatch() public {
        bytes[] memory records = createReplacementAndNextRecord();
        require(trySubmitAs(records, [1, 2, 3]) == Ledger.ReplacementNotLast.selector);
        require(trySubmitAs(records, [1, 3, 4]) == Ledger.ReplacementNotLast.selector);
        require(trySubmitAs(records, [1, 5, 3]) == Votes.UnknownSigner.selector);
        require(ledger.rounds() == 0 && ledger.groupOf(vm.addr(2)) == 2);
    }

    function test_RecordedReplacementMayPrecedeNewRecords() public {
        bytes[] memory records = createReplacementAndNextRecord();
        require(trySubmitAs(sliceRecords(records, 0, 1), [1, 2, 3]) == 0);
        require(trySubmitAs(records, [1, 2, 3]) == Votes.UnknownSigner.selector);
        require(trySubmitAs(records, [1, 5, 3]) == 0 && ledger.rounds() == 2);
    }

    function test_RetryThatTheRetiredKeySignedIsSkipped() public {
        bytes[] memory records = wrapInArray(createReplacementRecord(2, vm.addr(5)));
        require(trySubmitAs(records, [1, 2, 3]) == 0);
        vm.recordLogs();
        require(trySubmitAs(records, [1, 2, 3]) == 0 && vm.getRecordedLogs().length == 0);
        require(trySubmitAs(createRecords(1, false, ""), [1, 5, 3]) == 0);
        require(trySubmitAs(records, [1, 2, 3]) == 0 && ledger.rounds() == 2);
    }

    /// @dev Compares with a model. The groups 0 and 5, the zero address and served addresses all occur.
    function testFuzz_AddressServesOnceAndInvalidEntriesAreIgnored(uint256 seed) public {
        uint8[4] memory members = [1, 2, 3, 4];
        bool[10] memory hasServed = [false, true, true, true, true, false, false, false, false, false];
        for (uint256 round = 0; round < 8; ++round) {
            bytes32 randomBytes = keccak256(abi.encode(seed, round));
            (uint8 group, uint8 key) = (uint8(randomBytes[0]) % 6, uint8(randomBytes[1]) % 10);
            bytes memory record = createReplacementRecord(group, key == 0 ? address(0) : vm.addr(key));
            require(trySubmitAs(wrapInArray(record), [members[1], members[2], members[3]]) == 0);
            if (group >= 1 && group <= 4 && key != 0 && !hasServed[key]) {
                (members[group - 1], hasServed[key]) = (key, true);
            }
        }
        require(keccak256(abi.encode(ledger.aggregators())) == keccak256(abi.encode(createAddresses(4))));
        address[] memory actual = ledger.currentAggregators();
        for (uint8 key = 1; key < 10; ++key) {
            uint256 expectedGroup = 0;
            for (uint256 i = 0; i < 4; ++i) {
                if (members[i] == key) expectedGroup = i + 1;
            }
            require(ledger.groupOf(vm.addr(key)) == expectedGroup);
            require(ledger.hasServed(vm.addr(key)) == hasServed[key]);
            require(expectedGroup == 0 || actual[expectedGroup - 1] == vm.addr(key));
        }
    }

    function test_RetiredKeyCanStillBeReportedForEquivocation() public {
        require(trySubmitAs(wrapInArray(createReplacementRecord(2, vm.addr(5))), [1, 2, 3]) == 0);
        bytes32[2] memory digests = [bytes32("a"), "b"];
        bytes memory first = signVote(2, computeVoteHash("COMMIT", 0, 0, digests[0]));
        bytes memory second = signVote(2, computeVoteHash("COMMIT", 0, 0, digests[1]));
        ledger.reportEquivocation(true, 0, 0, digests, [first, second]);
        require(ledger.hasEquivocated(vm.addr(2)) && !ledger.hasEquivocated(vm.addr(5)));
    }

    function createReplacementRecord(uint16 group, address successor) private view returns (bytes memory) {
        Ledger.Record memory record = createEmptyRecord();
        record.replaced = new Committee.Replacement[](1);
        record.replaced[0] = Committee.Replacement(group, successor, "details");
        return encodeRecord(record);
    }

    function createReplacementAndNextRecord() private view returns (bytes[] memory records) {
        records = new bytes[](2);
        records[0] = createReplacementRecord(2, vm.addr(5));
        Ledger.Record memory record;
        (record.round, record.previous) = (1, keccak256(records[0]));
        records[1] = encodeRecord(record);
    }

    function trySubmitAs(bytes[] memory records, uint8[3] memory keys) private returns (bytes4) {
        bytes32 voteHash = computeVoteHash(records[records.length - 1], 0);
        bytes[] memory signatures = new bytes[](3);
        for (uint256 i = 0; i < 3; ++i) {
            signatures[i] = signVote(keys[i], voteHash);
        }
        return trySubmit(records, signatures);
    }
}
