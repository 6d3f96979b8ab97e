pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";

import {Committee} from "./Committee.sol";

/// @title Verification of the aggregators' votes
/// @notice A vote is r, s, v, with a low s and v 27 or 28, over
/// `keccak256(abi.encode(phase, block.chainid, address(this), runId, round, view, digest))`.
/// The run id separates two deployments at one address, as on a development chain that was reset.
abstract contract Votes is Committee {
    /// @notice The id that every signed message of the run carries.
    bytes32 public immutable runId;

    mapping(address aggregator => bool) private _hasEquivocated;

    /// @notice `signer` voted for two digests in one phase of one view. Emitted once per signer.
    event EquivocationReported(address indexed signer, bool isCommit, uint64 round, uint64 view_);

    error TooFewVotes(uint256 votes, uint256 quorum);
    error MalformedVote(uint256 index);
    error UnknownSigner(address signer);
    error RepeatedSigner(address signer);
    error EqualDigests(bytes32 digest);
    error DifferentSigners(address first, address second);

    constructor(bytes32 runId_) {
        runId = runId_;
    }

    /// @notice Permanently records that a current or retired aggregator cast two conflicting votes. Open to
    /// any sender. The signer's votes still count: only a replacement removes it.
    /// @param isCommit Whether both votes are COMMITs. Otherwise both are PREPAREs.
    function reportEquivocation(
        bool isCommit,
        uint64 round,
        uint64 view_,
        bytes32[2] calldata digests,
        bytes[2] calldata signatures
    ) external {
        require(digests[0] != digests[1], EqualDigests(digests[0]));
        address signer = _recoverSigner(_hashVote(isCommit, round, view_, digests[0]), signatures[0], 0);
        address second = _recoverSigner(_hashVote(isCommit, round, view_, digests[1]), signatures[1], 1);
        require(signer == second, DifferentSigners(signer, second));
        require(hasServed(signer), UnknownSigner(signer));
        if (_hasEquivocated[signer]) return;
        _hasEquivocated[signer] = true;
        emit EquivocationReported(signer, isCommit, round, view_);
    }

    /// @notice Whether `reportEquivocation` has accepted a proof against `aggregator`.
    function hasEquivocated(address aggregator) external view returns (bool) {
        return _hasEquivocated[aggregator];
    }

    /// @dev Reverts unless `signatures` are COMMIT votes of a quorum of the current aggregators.
    function _requireCertified(uint64 round, uint64 view_, bytes32 digest, bytes[] calldata signatures)
        internal
        view
    {
        bytes32 voteHash = _hashVote(true, round, view_, digest);
        uint256 quorumSize = quorum();
        require(signatures.length >= quorumSize, TooFewVotes(signatures.length, quorumSize));
        uint256 signerBitmap = 0;
        for (uint256 i = 0; i < signatures.length; ++i) {
            address signer = _recoverSigner(voteHash, signatures[i], i);
            uint256 group = groupOf(signer);
            require(group > 0, UnknownSigner(signer));
            uint256 bit = 1 << (group - 1);
            require(signerBitmap & bit == 0, RepeatedSigner(signer));
            signerBitmap |= bit;
        }
    }

    function _hashVote(bool isCommit, uint64 round, uint64 view_, bytes32 digest)
        private
        view
        returns (bytes32)
    {
        string memory phase = isCommit ? "COMMIT" : "PREPARE";
        return keccak256(abi.encode(phase, block.chainid, address(this), runId, round, view_, digest));
    }

    function _recoverSigner(bytes32 voteHash, bytes calldata signature, uint256 index)
        private
        pure
        returns (address)
    {
        // The third result only details the error, and MalformedVote reports the index instead.
        // slither-disable-next-line unused-return
        (address signer, ECDSA.RecoverError recoverError,) = ECDSA.tryRecoverCalldata(voteHash, signature);
        require(recoverError == ECDSA.RecoverError.NoError, MalformedVote(index));
        return signer;
    }
}
