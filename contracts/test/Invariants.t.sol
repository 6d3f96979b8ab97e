pragma solidity 0.8.39;

import {Ledger} from "../Ledger.sol";
import {Fixture, Vm} from "./Fixture.sol";

/// @dev Honest aggregators certify one history. Any range of it is submitted, and a minority forges records.
contract LedgerHandler is Fixture {
    uint256 private constant ID_COUNT = 5;

    /// @dev The effect of a certified record: it admits `id` with `key` to `group`, then silences `silenced`.
    struct Change {
        uint8 id;
        uint8 key;
        uint8 group;
        uint8 silenced;
    }

    bytes[] private history;
    bytes32[] private heads;
    mapping(uint256 round => Change) private changes;
    uint256 private finalRound = type(uint256).max;
    uint256 private deliveredCount;

    constructor() {
        ledger = deployLedger(createAddresses(4), 0);
        heads.push(ledger.head());
    }

    /// @dev Continues after the final record; the ledger must reject those records.
    function certifyRecords(uint256 seed) external {
        for (uint256 i = 0; i < 3; ++i) {
            bytes32 randomBytes = keccak256(abi.encode(seed, history.length));
            Ledger.Record memory record;
            (record.round, record.previous) = (uint64(history.length), heads[history.length]);
            record.isFinal = uint8(randomBytes[0]) < 6;
            if (record.isFinal && finalRound > record.round) finalRound = record.round;
            if (uint8(randomBytes[1]) < 128) {
                Change memory change = Change(
                    mapToId(randomBytes[2]),
                    mapToId(randomBytes[3]),
                    uint8(randomBytes[4]) % 6,
                    mapToId(randomBytes[5])
                );
                changes[record.round] = change;
                record.admitted =
                    createAdmissions(formatWorkerId(change.id), change.group, abi.encode(change.key));
                record.silenced = new string[](1);
                record.silenced[0] = formatWorkerId(change.silenced);
            }
            history.push(encodeRecord(record));
            heads.push(keccak256(history[record.round]));
        }
    }

    function deliverBatch(uint8 start, uint8 length) external {
        // The batch starts before the ledger's head, at it, or after it with a gap.
        uint256 startRound = deliveredCount + start % 6 < 4 ? 0 : deliveredCount + start % 6 - 4;
        uint256 endRound = startRound + length % 8 + 1;
        if (endRound > history.length) endRound = history.length;
        if (startRound >= endRound) return;

        vm.recordLogs();
        bool isAccepted = trySubmit(sliceRecords(history, startRound, endRound)) == 0;
        require(
            isAccepted == (startRound <= deliveredCount && endRound - 1 <= finalRound),
            "unexpected result for a batch"
        );
        Vm.Log[] memory logs = vm.getRecordedLogs();
        if (!isAccepted) return;
        require(
            logs.length == (endRound > deliveredCount ? endRound - deliveredCount : 0),
            "expected one event per new round"
        );
        for (uint256 i = 0; i < logs.length; ++i) {
            require(
                uint256(logs[i].topics[1]) == deliveredCount && logs[i].topics[2] == heads[++deliveredCount]
            );
        }
    }

    function submitForgery(bytes calldata body, uint8 thirdSignerSeed) external {
        bytes[] memory records = createRecords(1, false, body);
        bytes32 voteHash = computeVoteHash(records[0], 0);
        bytes[] memory signatures = createVotes(voteHash, 3);
        uint256[4] memory keys = [uint256(1), 2, 5, 6];
        signatures[2] = signVote(keys[thirdSignerSeed % 4], voteHash);
        require(trySubmit(records, signatures) != 0, "two aggregators certified a record");
    }

    function checkHead() external view {
        require(ledger.rounds() == deliveredCount && ledger.head() == heads[deliveredCount]);
        require(ledger.finished() == (deliveredCount > finalRound) && ledger.genesis() == heads[0]);
    }

    /// @dev Applies the delivered changes to a reference model. Ids and keys start at 1; 0 means none.
    function checkMembers() external view {
        Change[ID_COUNT + 1] memory workerStates;
        bool[ID_COUNT + 1] memory isKeyInUse;
        (string[] memory workers, uint64[] memory inRounds) = ledger.silencedWorkers();
        uint256 silencedCount = 0;
        for (uint256 round = 0; round < deliveredCount; ++round) {
            Change memory change = changes[round];
            if (
                change.group >= 1 && change.group <= 4 && workerStates[change.id].key == 0
                    && !isKeyInUse[change.key]
            ) {
                workerStates[change.id] = Change(change.id, change.key, change.group, 0);
                isKeyInUse[change.key] = true;
            }
            Change memory target = workerStates[change.silenced];
            if (target.key != 0 && target.silenced == 0) {
                target.silenced = 1;
                require(
                    keccak256(bytes(workers[silencedCount])) == keccak256(bytes(formatWorkerId(target.id)))
                );
                require(
                    inRounds[silencedCount] == round && ledger.silencedIn(workers[silencedCount]) == round
                );
                ++silencedCount;
            }
        }
        require(workers.length == silencedCount);
        for (uint8 id = 1; id <= ID_COUNT; ++id) {
            (uint16 group, bytes32 key) = ledger.seatOf(formatWorkerId(id));
            require(
                group == workerStates[id].group
                    && ledger.isSilenced(formatWorkerId(id)) == (workerStates[id].silenced == 1)
            );
            require(key == (group == 0 ? bytes32(0) : keccak256(abi.encode(workerStates[id].key))));
        }
    }

    function mapToId(bytes1 value) private pure returns (uint8) {
        return uint8(uint8(value) % ID_COUNT) + 1;
    }

    function formatWorkerId(uint8 id) private pure returns (string memory) {
        return string(abi.encodePacked("n", 48 + id));
    }
}

contract InvariantsTest {
    LedgerHandler private handler;

    function setUp() public {
        handler = new LedgerHandler();
    }

    function targetContracts() public view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(handler);
    }

    function invariant_LedgerIsTheDeliveredPrefixOfTheCertifiedHistory() public view {
        handler.checkHead();
    }

    function invariant_AdmissionsAndSilencingsMatchTheRecords() public view {
        handler.checkMembers();
    }
}
