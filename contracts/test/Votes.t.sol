pragma solidity 0.8.39;

import {Ledger} from "../Ledger.sol";
import {Votes} from "../Votes.sol";
import {Fixture} from "./Fixture.sol";

contract VotesTest is Fixture {
    uint256 private constant CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141;

    bytes[] private batch;
    bytes32 private voteHash;

    function setUp() public {
        resetLedger(4);
    }

    function testFuzz_QuorumIsSafeMinimalAndLive(uint8 size) public {
        uint256 n = uint256(size) + 1;
        address[] memory members = new address[](n);
        for (uint160 i = 0; i < n; ++i) {
            members[i] = address(i + 1);
        }
        uint256 quorum = deployLedger(members, 0).quorum();
        uint256 f = (n - 1) / 3;
        require(2 * quorum > n + f, "two quorums may share only faulty aggregators");
        require(2 * (quorum - 1) <= n + f, "a smaller quorum would be safe");
        require(quorum <= n - f, "the honest aggregators do not form a quorum");
    }

    function testFuzz_OnlyAQuorumOfDistinctAggregatorsCertifies(uint8 size, uint256 seed) public {
        uint256 n = size % 10 + 1;
        resetLedger(n);
        // A truncated permutation of the aggregators and one unknown key, sometimes with a duplicate.
        uint256[] memory keys = new uint256[](n + 1);
        for (uint256 i = 0; i <= n; ++i) {
            uint256 j = uint256(keccak256(abi.encode(seed, i))) % (i + 1);
            keys[i] = keys[j];
            keys[j] = i + 1;
        }
        if (seed % 3 == 0) keys[(seed >> 8) % n] = keys[(seed >> 16) % n];
        bytes[] memory signatures = new bytes[]((seed >> 24) % (n + 2));

        bool isValid = signatures.length >= ledger.quorum();
        for (uint256 i = 0; i < signatures.length; ++i) {
            signatures[i] = signVote(keys[i], voteHash);
            if (keys[i] > n) isValid = false;
            for (uint256 j = 0; j < i; ++j) {
                if (keys[i] == keys[j]) isValid = false;
            }
        }
        require((trySubmit(batch, signatures) == 0) == isValid);
        require(ledger.rounds() == (isValid ? 1 : 0));
    }

    function test_ThreeOfFiveAreTooFew() public {
        resetLedger(5);
        require(trySubmit(batch, createVotes(voteHash, 3)) == Votes.TooFewVotes.selector);
        require(trySubmit(batch, createVotes(voteHash, 4)) == 0);
    }

    function test_LastOf256AggregatorsCountsOnce() public {
        resetLedger(256);
        bytes[] memory signatures = createVotes(voteHash, 171);
        signatures[0] = signatures[1] = signVote(256, voteHash);
        require(trySubmit(batch, signatures) == Votes.RepeatedSigner.selector);
        signatures[0] = signVote(1, voteHash);
        require(trySubmit(batch, signatures) == 0);
    }

    function testFuzz_RepeatedSignerIsRejected(uint8 key) public {
        require(trySubmitWithThirdVote(signVote(key % 2 + 1, voteHash)) == Votes.RepeatedSigner.selector);
    }

    function testFuzz_UnknownSignerIsRejected(uint128 key) public {
        require(trySubmitWithThirdVote(signVote(uint256(key) + 5, voteHash)) == Votes.UnknownSigner.selector);
    }

    function testFuzz_HighSSignatureIsRejected(uint8 key) public {
        uint256 signer = key % 4 + 1;
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(signer, voteHash);
        (v, s) = (55 - v, bytes32(CURVE_ORDER - uint256(s)));
        require(
            ecrecover(voteHash, v, r, s) == vm.addr(signer), "the high-s signature recovers another signer"
        );
        require(trySubmitWithThirdVote(abi.encodePacked(r, s, v)) == Votes.MalformedVote.selector);
    }

    function testFuzz_InvalidVIsRejected(uint8 v) public {
        vm.assume(v != 27 && v != 28);
        (, bytes32 r, bytes32 s) = vm.sign(3, voteHash);
        require(trySubmitWithThirdVote(abi.encodePacked(r, s, v)) == Votes.MalformedVote.selector);
    }

    function test_ZeroShortAndLongSignaturesAreRejected() public {
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(3, voteHash);
        require(trySubmitWithThirdVote(new bytes(65)) == Votes.MalformedVote.selector);
        require(trySubmitWithThirdVote(abi.encodePacked(new bytes(64), v)) == Votes.MalformedVote.selector);
        require(trySubmitWithThirdVote("") == Votes.MalformedVote.selector);
        require(trySubmitWithThirdVote(abi.encodePacked(r, s)) == Votes.MalformedVote.selector);
        require(trySubmitWithThirdVote(abi.encodePacked(r, s, v, v)) == Votes.MalformedVote.selector);
        require(trySubmitWithThirdVote(abi.encodePacked(r, s, v)) == 0);
    }

    function testFuzz_VotesFromAnotherChainAreRejected(uint256 chainId) public {
        vm.assume(chainId != block.chainid);
        requireVotesRejected(abi.encode("COMMIT", chainId, ledger, RUN_ID, 0, 0, keccak256(batch[0])));
    }

    function test_VotesForAnotherContractWithTheSameParametersAreRejected() public {
        bytes[] memory signatures = createVotes(voteHash, 3);
        Ledger firstLedger = ledger;
        ledger = deployLedger(createAddresses(4), 0);
        require(ledger.head() == firstLedger.head(), "the parameters differ");
        require(trySubmit(batch, signatures) == Votes.UnknownSigner.selector);
    }

    function testFuzz_VotesOfAnotherRunAtTheSameAddressAreRejected(bytes32 runId) public {
        vm.assume(runId != RUN_ID);
        requireVotesRejected(abi.encode("COMMIT", block.chainid, ledger, runId, 0, 0, keccak256(batch[0])));
    }

    function testFuzz_VotesForAnotherRoundAreRejected(uint64 round) public {
        vm.assume(round != 0);
        requireVotesRejected(
            abi.encode("COMMIT", block.chainid, ledger, RUN_ID, round, 0, keccak256(batch[0]))
        );
    }

    function testFuzz_VotesForAnotherRecordAreRejected(bytes32 digest) public {
        vm.assume(digest != keccak256(batch[0]));
        requireVotesRejected(abi.encode("COMMIT", block.chainid, ledger, RUN_ID, 0, 0, digest));
    }

    function test_VotesOfAnotherPhaseAreRejected() public {
        requireVotesRejected(abi.encode("PREPARE", block.chainid, ledger, RUN_ID, 0, 0, keccak256(batch[0])));
    }

    function test_VotesWithTheSignedMessagePrefixAreRejected() public {
        requireVotesRejected(abi.encodePacked("\x19Ethereum Signed Message:\n32", voteHash));
    }

    function testFuzz_VotesCountOnlyInTheirOwnView(uint64 view_) public {
        vm.assume(view_ != 0);
        bytes32 laterVoteHash = computeVoteHash(batch[0], view_);
        require(trySubmitWithThirdVote(signVote(3, laterVoteHash)) == Votes.UnknownSigner.selector);
        require(trySubmit(batch, createVotes(laterVoteHash, 3)) == Votes.UnknownSigner.selector);
        ledger.submit(batch, view_, createVotes(laterVoteHash, 3));
        require(ledger.rounds() == 1);
    }

    function resetLedger(uint256 aggregatorCount) private {
        ledger = deployLedger(createAddresses(aggregatorCount), 0);
        batch = createRecords(1, false, "");
        voteHash = computeVoteHash(batch[0], 0);
    }

    function trySubmitWithThirdVote(bytes memory signature) private returns (bytes4) {
        bytes[] memory signatures = createVotes(voteHash, 3);
        signatures[2] = signature;
        return trySubmit(batch, signatures);
    }

    function requireVotesRejected(bytes memory message) private {
        require(trySubmit(batch, createVotes(keccak256(message), 3)) == Votes.UnknownSigner.selector);
    }
}
