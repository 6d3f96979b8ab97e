pragma solidity 0.8.39;

import {Ledger} from "../Ledger.sol";
import {Records} from "../Records.sol";
import {Votes} from "../Votes.sol";
import {Fixture, Vm} from "./Fixture.sol";

contract BatchesTest is Fixture {
    function setUp() public {
        ledger = deployLedger(createAddresses(4), 0);
    }

    function testFuzz_FrontRunBatchSucceedsAndLogsEachRoundOnce(
        uint8 frontRunCount,
        bool isFinal,
        address frontRunner
    ) public {
        bytes[] memory records = createRecords(6, isFinal, "");
        bytes[] memory prefix = sliceRecords(records, 0, frontRunCount % 6 + 1);
        bytes[] memory signatures = createVotes(computeVoteHash(prefix[prefix.length - 1], 0), 3);
        vm.recordLogs();
        vm.prank(frontRunner);
        ledger.submit(prefix, 0, signatures);
        require(trySubmit(records) == 0);
        require(trySubmit(prefix) == 0);

        Vm.Log[] memory logs = vm.getRecordedLogs();
        require(logs.length == 6);
        for (uint256 round = 0; round < 6; ++round) {
            require(
                logs[round].topics[1] == bytes32(round) && logs[round].topics[2] == keccak256(records[round])
            );
        }
        require(
            ledger.rounds() == 6 && ledger.head() == keccak256(records[5]) && ledger.finished() == isFinal
        );
    }

    function testFuzz_GapBeforeOrInsideABatchIsRejected(uint8 missingIndex) public {
        bytes[] memory records = createRecords(6, false, "");
        for (uint256 i = missingIndex % 5; i < 5; ++i) {
            records[i] = records[i + 1];
        }
        require(trySubmit(sliceRecords(records, 0, 5)) == Ledger.UnexpectedRound.selector);
    }

    function testFuzz_LinkedRecordWithAnotherRoundIsRejected(uint64 round) public {
        vm.assume(round != 0);
        Ledger.Record memory record = createEmptyRecord();
        record.round = round;
        require(trySubmit(wrapInArray(encodeRecord(record))) == Ledger.UnexpectedRound.selector);
    }

    function testFuzz_LastCertificateCoversEveryByteOfTheBatch(
        uint8 recordIndex,
        uint16 byteIndex,
        uint8 mask
    ) public {
        bytes[] memory records = createRecords(4, false, "body");
        bytes[] memory signatures = createVotes(computeVoteHash(records[3], 0), 3);
        bytes memory modified = records[recordIndex % 4];
        modified[byteIndex % modified.length] ^= bytes1(mask % 255 + 1);
        require(trySubmit(records, signatures) != 0);
    }

    function testFuzz_CertifiedForkIsRejected(uint8 seed) public {
        bytes[] memory fork = createRecords(5, false, "fork");
        require(trySubmit(createRecords(3, false, "")) == 0);
        uint256 firstRound = seed % 4;
        bytes4 expected = firstRound < 3 ? Ledger.ConflictingRecord.selector : Ledger.WrongPrevious.selector;
        require(trySubmit(sliceRecords(fork, firstRound, 5)) == expected);
    }

    function test_OnlyAFullyRecordedBatchNeedsNoCertificate() public {
        bytes[] memory records = createRecords(3, false, "");
        require(trySubmit(sliceRecords(records, 0, 2)) == 0);
        vm.recordLogs();
        require(trySubmit(sliceRecords(records, 0, 2), new bytes[](0)) == 0);
        require(trySubmit(records, new bytes[](0)) == Votes.TooFewVotes.selector);
        require(vm.getRecordedLogs().length == 0 && ledger.rounds() == 2);
    }

    function test_RecordAfterTheFinalOneIsRejected() public {
        bytes[] memory records = createRecords(3, false, "");
        Ledger.Record memory record;
        (record.round, record.previous, record.isFinal) = (1, keccak256(records[0]), true);
        records[1] = encodeRecord(record);
        (record.round, record.previous, record.isFinal) = (2, keccak256(records[1]), false);
        records[2] = encodeRecord(record);

        require(trySubmit(records) == Ledger.RunFinished.selector, "in the same batch");
        require(trySubmit(sliceRecords(records, 0, 2)) == 0);
        require(trySubmit(sliceRecords(records, 2, 3)) == Ledger.RunFinished.selector, "in the next batch");
        require(trySubmit(records) == Ledger.RunFinished.selector, "after an overlap");
        require(
            trySubmit(sliceRecords(records, 0, 1)) == 0 && ledger.finished(), "an old batch reopened the run"
        );
    }

    function testFuzz_AnyCertifiedContentIsLoggedUnchanged(Ledger.Record memory record) public {
        (record.round, record.previous) = (0, ledger.head());
        requireLogged(record, encodeRecord(record));
    }

    /// @dev Compares the copying fast path with the compiler's encoder, including non-zero padding.
    function testFuzz_BodyOnlyRecordIsLoggedAsByEmit(
        bool isFinal,
        bytes32 evidence,
        bytes memory body,
        bytes1 padding
    ) public {
        Ledger.Record memory record = createEmptyRecord();
        (record.isFinal, record.evidence, record.body) = (isFinal, evidence, body);
        bytes memory encoded = encodeRecord(record);
        if (body.length % 32 != 0) encoded[encoded.length - 1] = padding;
        requireLogged(record, encoded);
    }

    function test_LongBodyDoesNotLeakIntoThePaddingOfTheNext() public {
        bytes memory longBody = new bytes(2000);
        for (uint256 i = 0; i < longBody.length; ++i) {
            longBody[i] = 0xff;
        }
        bytes[] memory records = createRecords(2, false, longBody);
        Ledger.Record memory record;
        (record.round, record.previous, record.body) = (1, keccak256(records[0]), "short");
        records[1] = encodeRecord(record);
        vm.recordLogs();
        require(trySubmit(records) == 0);
        requireLogData(vm.getRecordedLogs()[1], record);
    }

    /// @dev For any certified bytes, the event matches the result of `abi.decode`, or the call reverts.
    function testFuzz_NonCanonicalLayoutIsLoggedAsDecodedOrRejected(uint8 wordIndex, uint8 value) public {
        bytes memory encoded = createRecords(1, false, "body")[0];
        encoded[(uint256(wordIndex) % 10 + 2) * 32 + 31] = bytes1(value % 2 == 0 ? value & 0xe0 : value >> 1);
        try this.decodeRecord(encoded) returns (Ledger.Record memory record) {
            requireLogged(record, encoded);
        } catch {
            require(trySubmit(wrapInArray(encoded)) != 0);
        }
    }

    function test_EmptyBatchAndShortRecordAreRejected() public {
        require(trySubmit(new bytes[](0), new bytes[](0)) == Ledger.EmptyBatch.selector);
        require(trySubmit(wrapInArray(new bytes(383))) == Records.RecordTooShort.selector);
    }

    function decodeRecord(bytes calldata encoded) external pure returns (Ledger.Record memory) {
        return abi.decode(bytes.concat(abi.encode(32), encoded), (Ledger.Record));
    }

    function requireLogged(Ledger.Record memory record, bytes memory encoded) private {
        vm.recordLogs();
        require(trySubmit(wrapInArray(encoded)) == 0, "rejected");
        Vm.Log[] memory logs = vm.getRecordedLogs();
        require(logs.length == (record.replaced.length == 0 ? 1 : 2) && logs[0].topics.length == 3);
        require(logs[0].topics[0] == Ledger.RoundRecorded.selector);
        require(logs[0].topics[1] == 0 && logs[0].topics[2] == keccak256(encoded));
        requireLogData(logs[0], record);
        if (logs.length == 2) require(keccak256(logs[1].data) == keccak256(abi.encode(record.replaced)));
    }

    function requireLogData(Vm.Log memory log, Ledger.Record memory record) private pure {
        bytes memory expected =
            abi.encode(record.isFinal, record.admitted, record.silenced, record.evidence, record.body);
        require(keccak256(log.data) == keccak256(expected), "unexpected log data");
    }
}
