pragma solidity 0.8.39;

import {Committee} from "./Committee.sol";
import {Deposits} from "./Deposits.sol";
import {Records} from "./Records.sol";
import {Solutions} from "./Solutions.sol";
import {Votes} from "./Votes.sol";

/// @title The certified rounds of one run
/// @notice Accepts a hash chain of records from any sender, if a quorum of aggregators certified it. It
/// stores the head of that chain, and emits each record as an event.
contract Ledger is Votes, Deposits {
    using Records for Records.Header;

    /// @dev A decoded record.
    struct Record {
        uint64 round;
        bytes32 previous;
        bool isFinal;
        Admission[] admitted;
        string[] silenced;
        Replacement[] replaced;
        bytes32 evidence;
        bytes body;
    }

    /// @notice The digest of the scenario, with its data files.
    bytes32 public immutable scenarioDigest;
    /// @notice The number of workers that are admitted before round 0.
    uint32 public immutable founderCount;
    /// @notice The account that sets the stake terms and admits the founders. It has no other privilege.
    address public immutable deployer;

    bytes private _scheme;
    bytes32 private _genesis;
    bytes32 private _head;
    uint64 private _roundCount;
    uint32 private _admittedFounderCount;
    bool private _isFinished;
    uint64 private _solutionRound;
    uint64 private _solutionTime;
    bytes private _solution;

    /// @notice `founders` were admitted and hashed into the head, in this order.
    event FoundersSeated(Admission[] founders);

    /// @notice The record of `round`, as certified. Its `previous` is the digest of the preceding round.
    event RoundRecorded(
        uint64 indexed round,
        bytes32 indexed digest,
        bool isFinal,
        Admission[] admitted,
        string[] silenced,
        bytes32 evidence,
        bytes body
    );

    /// @notice The replacements in the record of `round`, if it has any. They apply from the next round on.
    event ReplacementsRecorded(uint64 indexed round, Replacement[] replaced);

    error NotDeployer(address account);
    error TooManyFounders(uint256 offered, uint256 vacant);
    error InvalidFounder(string worker);
    error FoundersMissing(uint256 vacant);
    error RunFinished(uint64 finalRound);
    error EmptyBatch();
    error UnexpectedRound(uint64 round, uint64 expected);
    error WrongPrevious(uint64 round, bytes32 previous, bytes32 expected);
    error ConflictingRecord(uint64 round, bytes32 digest, bytes32 recorded);
    error ReplacementNotLast(uint64 round);
    error NoSolution();

    modifier onlyDeployer() {
        require(msg.sender == deployer, NotDeployer(msg.sender));
        _;
    }

    modifier whenFounded() {
        require(_admittedFounderCount == founderCount, FoundersMissing(founderCount - _admittedFounderCount));
        _;
    }

    /// @param aggregators_ 1 to 256 distinct, non-zero addresses. Group g belongs to `aggregators_[g - 1]`.
    /// @param scheme_ The workers' signature scheme and its parameters. Opaque to the contract.
    constructor(
        bytes32 runId_,
        bytes32 scenarioDigest_,
        address[] memory aggregators_,
        bytes memory scheme_,
        uint32 founderCount_
    ) Committee(aggregators_) Votes(runId_) {
        scenarioDigest = scenarioDigest_;
        founderCount = founderCount_;
        deployer = msg.sender;
        _scheme = scheme_;
        _genesis = _head =
            keccak256(abi.encode(runId_, scenarioDigest_, aggregators_, scheme_, founderCount_));
    }

    /// @notice Requests admission of workers. Open to any sender until the final record; reserves nothing.
    /// The value must be one deposit for each key that has no deposit from the sender yet.
    function register(Registration[] calldata registrations) external payable {
        if (_isFinished) revert RunFinished(_roundCount - 1);
        uint256 amountDue = 0;
        for (uint256 i = 0; i < registrations.length; ++i) {
            amountDue += _openDeposit(_register(registrations[i]));
        }
        require(msg.value == amountDue, WrongPayment(msg.value, amountDue));
    }

    /// @notice Requires a deposit with every later registration. Possible once, before the first founder is
    /// admitted. The terms are hashed into the head, so that the certificate of round 0 covers them.
    /// @param deposit In wei, positive.
    /// @param fee In wei, at most `deposit`. It is deducted from the refund of a key that was admitted.
    /// @param exitDelay The seconds from `requestExit` until the deposit can be withdrawn, positive.
    function setStakeTerms(uint112 deposit, uint112 fee, uint32 exitDelay) external onlyDeployer {
        require(_admittedFounderCount == 0 && founderCount > 0, StakeTermsFixed());
        _setStakeTerms(deposit, fee, exitDelay);
        _genesis = _head = keccak256(abi.encode(_head, deposit, fee, exitDelay));
    }

    /// @notice Admits the next founders. Each is hashed into the head, so that the certificate of round 0
    /// covers all of them, regardless of how they were split into batches.
    function found(Admission[] memory founders) external onlyDeployer {
        require(founders.length > 0, EmptyBatch());
        uint256 vacant = founderCount - _admittedFounderCount;
        require(founders.length <= vacant, TooManyFounders(founders.length, vacant));

        bytes32 digest = _head;
        for (uint256 i = 0; i < founders.length; ++i) {
            Admission memory founder = founders[i];
            if (!_admit(founder)) revert InvalidFounder(founder.worker);
            digest = keccak256(abi.encode(digest, founder.worker, founder.group, founder.key));
        }
        _genesis = _head = digest;
        _admittedFounderCount += uint32(founders.length); // At most `vacant`, so it fits.
        emit FoundersSeated(founders);
    }

    /// @notice Records consecutive rounds. Open to any sender. Rounds that are already recorded are skipped,
    /// so that front-running part of a batch cannot make it fail.
    /// @param records Encoded records. The certificate of the last covers the others through their digests.
    /// A new record with replacements must be the last, since other aggregators certify the next one.
    /// @param view_ The view in which the last record was committed.
    /// @param signatures The COMMIT votes of a quorum, in any order: r, s, v, with a low s and v 27 or 28.
    function submit(bytes[] calldata records, uint64 view_, bytes[] calldata signatures)
        external
        whenFounded
    {
        require(records.length > 0, EmptyBatch());
        uint64 recordedCount = _roundCount;
        if (!_verifyLastRecord(records[records.length - 1], recordedCount, view_, signatures)) return;

        bool isFinished = _isFinished;
        Records.Header calldata header = Records.readHeader(records[0]);
        (uint64 nextRound, bytes32 digest) =
            header.round < recordedCount ? (header.round, header.previous) : (recordedCount, _head);
        for (uint256 i = 0; i < records.length; ++i) {
            bytes calldata record = records[i];
            header = Records.readHeader(record);
            if (header.round != nextRound) revert UnexpectedRound(header.round, nextRound);
            if (header.previous != digest) revert WrongPrevious(nextRound, header.previous, digest);
            digest = keccak256(record);
            if (nextRound >= recordedCount) {
                if (isFinished) revert RunFinished(nextRound - 1);
                isFinished = header.isFinal;
                if (header.isBodyOnly(record.length)) header.logBodyOnly(RoundRecorded.selector, digest);
                else _applyAndLog(record, digest, i == records.length - 1);
            } else if (nextRound == recordedCount - 1) {
                require(digest == _head, ConflictingRecord(nextRound, digest, _head));
            }
            ++nextRound;
        }
        (_head, _roundCount, _isFinished) = (digest, nextRound, isFinished);
        _storeSolution(records, recordedCount, nextRound);
    }

    /// @notice The solution of the latest recorded round that had a step. Reverts if there is none, if the
    /// solution has more than 64 entries, or if an entry is not below 2^195 in magnitude.
    /// @return round That round's number.
    /// @return updatedAt The timestamp of the block that recorded it.
    /// @return entries Row-major, with 18 decimals.
    function getLatestSolution()
        external
        view
        returns (uint64 round, uint64 updatedAt, int256[] memory entries)
    {
        require(_solution.length > 0, NoSolution());
        return (_solutionRound, _solutionTime, Solutions.convertEntries(_solution));
    }

    /// @notice The workers' signature scheme and its parameters.
    function scheme() external view returns (bytes memory) {
        return _scheme;
    }

    /// @notice The `previous` of round 0: a hash of the constructor's arguments, stake terms and founders.
    function genesis() external view whenFounded returns (bytes32) {
        return _genesis;
    }

    /// @notice The digest that the next record must name as its `previous`.
    function head() external view returns (bytes32) {
        return _head;
    }

    /// @notice The number of recorded rounds. Round numbers start at 0.
    function rounds() external view returns (uint64) {
        return _roundCount;
    }

    /// @notice Decodes an event's `body`, for a client that has only the ABI.
    /// @return rows The row count of the solution.
    /// @return columns The column count of the solution.
    /// @return solution Little-endian float64, row-major. Empty above 64 entries: it is then in the annex.
    /// @return weights Little-endian float64, one per group.
    /// @return scores Little-endian float64, one per group.
    /// @return marked The workers that were marked in this round.
    /// @return annex The SHA-256 of the annex, which the run's evidence holds.
    /// @return notes Further data, specific to the scenario kind.
    function readBody(bytes calldata body)
        external
        pure
        returns (
            uint32 rows,
            uint32 columns,
            bytes memory solution,
            bytes memory weights,
            bytes memory scores,
            string[] memory marked,
            bytes32 annex,
            bytes memory notes
        )
    {
        return abi.decode(body, (uint32, uint32, bytes, bytes, bytes, string[], bytes32, bytes));
    }

    /// @inheritdoc Deposits
    function finished() public view override returns (bool) {
        return _isFinished;
    }

    /// @dev Must not revert on a record's content: no other record fits its round, so the run would stall.
    function _applyAndLog(bytes calldata encoded, bytes32 digest, bool isLast) private {
        // A struct's encoding is that of its fields, preceded by one offset.
        Record memory record = abi.decode(bytes.concat(bytes32(uint256(32)), encoded), (Record));
        for (uint256 i = 0; i < record.admitted.length; ++i) {
            _admit(record.admitted[i]);
        }
        for (uint256 i = 0; i < record.silenced.length; ++i) {
            _silence(record.silenced[i], record.round);
        }
        emit RoundRecorded(
            record.round,
            digest,
            record.isFinal,
            record.admitted,
            record.silenced,
            record.evidence,
            record.body
        );
        if (record.replaced.length == 0) return;
        require(isLast, ReplacementNotLast(record.round));
        for (uint256 i = 0; i < record.replaced.length; ++i) {
            _replace(record.replaced[i]);
        }
        emit ReplacementsRecorded(record.round, record.replaced);
    }

    /// @dev Stores the last solution with a step in the rounds from `firstRound` on. `records` end before
    /// `roundCount`. A round without a step repeats an old solution, which must not appear to be recent.
    function _storeSolution(bytes[] calldata records, uint64 firstRound, uint64 roundCount) private {
        uint256 index = records.length;
        while (roundCount > firstRound) {
            (bytes calldata solution, bytes calldata weights) = Solutions.readArrays(records[--index]);
            // These sizes are the same in all rounds of a run.
            if (weights.length == 0 || solution.length == 0) return;
            if (solution.length > 8 * Solutions.MAX_ENTRIES) return;
            --roundCount;
            if (Solutions.hasStep(weights)) {
                (_solution, _solutionRound, _solutionTime) = (solution, roundCount, uint64(block.timestamp));
                return;
            }
        }
    }

    /// @dev Returns whether the last record of a batch is new, and reverts if it is new but not certified.
    /// The votes for a recorded round are not verified, since their signers may have been replaced.
    function _verifyLastRecord(
        bytes calldata record,
        uint64 recordedCount,
        uint64 view_,
        bytes[] calldata signatures
    ) private view returns (bool isNew) {
        (uint64 round, bytes32 digest) = (Records.readHeader(record).round, keccak256(record));
        isNew = round >= recordedCount;
        if (isNew) _requireCertified(round, view_, digest, signatures);
        else if (round == recordedCount - 1) require(digest == _head, ConflictingRecord(round, digest, _head));
    }
}
