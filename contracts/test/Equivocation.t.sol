pragma solidity 0.8.39;

import {Votes} from "../Votes.sol";
import {Fixture, Vm} from "./Fixture.sol";

contract EquivocationTest is Fixture {
    uint256 private constant CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141;

    function setUp() public {
        ledger = deployLedger(createAddresses(4), 0);
    }

    function testFuzz_TwoDigestsInOneViewAreRecordedOnce(bool isCommit, uint64 round, uint64 view_) public {
        string memory phase = isCommit ? "COMMIT" : "PREPARE";
        bytes memory first = signVote(3, computeVoteHash(phase, round, view_, "a"));
        bytes memory second = signVote(3, computeVoteHash(phase, round, view_, "b"));
        vm.recordLogs();
        require(tryReport(isCommit, round, view_, first, second) == 0);
        require(tryReport(isCommit, round, view_, first, second) == 0);

        Vm.Log[] memory logs = vm.getRecordedLogs();
        require(logs.length == 1 && logs[0].topics[1] == bytes32(uint256(uint160(vm.addr(3)))));
        require(keccak256(logs[0].data) == keccak256(abi.encode(isCommit, round, view_)));
        require(ledger.hasEquivocated(vm.addr(3)) && !ledger.hasEquivocated(vm.addr(2)));
        require(trySubmit(createRecords(1, false, "")) == 0, "its vote no longer counts");
    }

    /// @dev Each of 8 values selects a phase, a round and a view: those of both votes, and the claimed ones.
    function test_VotesThatDifferInPhaseRoundOrViewProveNothing() public {
        for (uint64 first = 0; first < 8; ++first) {
            for (uint64 second = 0; second < 8; ++second) {
                if (first == second) continue;
                (bytes memory a, bytes memory b) = (signSlot(first, "a"), signSlot(second, "b"));
                for (uint64 claim = 0; claim < 8; ++claim) {
                    require(tryReport(claim & 1 == 1, claim & 2, claim & 4, a, b) != 0);
                }
            }
        }
        require(!ledger.hasEquivocated(vm.addr(3)));
        require(tryReport(true, 2, 4, signSlot(7, "a"), signSlot(7, "b")) == 0);
    }

    function test_OneVoteTwiceProvesNothing() public {
        bytes memory vote = signSlot(1, "a");
        require(tryReport(true, 0, 0, vote, vote) == Votes.DifferentSigners.selector);
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(3, computeVoteHash("COMMIT", 0, 0, "a"));
        bytes memory highSVote = abi.encodePacked(r, CURVE_ORDER - uint256(s), 55 - v);
        vm.expectRevert(abi.encodeWithSelector(Votes.EqualDigests.selector, bytes32("a")));
        ledger.reportEquivocation(true, 0, 0, [bytes32("a"), "a"], [vote, highSVote]);
    }

    function test_VotesOfTwoSignersOrOfAnUnknownSignerProveNothing() public {
        (bytes32 a, bytes32 b) = (computeVoteHash("COMMIT", 0, 0, "a"), computeVoteHash("COMMIT", 0, 0, "b"));
        require(tryReport(true, 0, 0, signVote(1, a), signVote(2, b)) == Votes.DifferentSigners.selector);
        require(tryReport(true, 0, 0, signVote(5, a), signVote(5, b)) == Votes.UnknownSigner.selector);
        require(tryReport(true, 0, 0, new bytes(65), new bytes(65)) == Votes.MalformedVote.selector);
    }

    function test_VoteOfAnotherRunAtTheSameAddressProvesNothing() public {
        bytes memory message =
            abi.encode("COMMIT", block.chainid, ledger, bytes32("other"), 0, 0, bytes32("b"));
        require(tryReport(true, 0, 0, signSlot(1, "a"), signVote(3, keccak256(message))) != 0);
    }

    function signSlot(uint64 slot, bytes32 digest) private view returns (bytes memory) {
        return signVote(3, computeVoteHash(slot & 1 == 1 ? "COMMIT" : "PREPARE", slot & 2, slot & 4, digest));
    }

    /// @dev Reports votes for the digests "a" and "b". Returns the selector of the revert error, or zero.
    function tryReport(bool isCommit, uint64 round, uint64 view_, bytes memory first, bytes memory second)
        private
        returns (bytes4)
    {
        try ledger.reportEquivocation(isCommit, round, view_, [bytes32("a"), "b"], [first, second]) {
            return 0;
        } catch (bytes memory reason) {
            return bytes4(reason);
        }
    }
}
