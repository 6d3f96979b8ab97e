pragma solidity 0.8.39;

import {Membership} from "./Membership.sol";

/// @title The deposits of joining workers
/// @notice A deposit belongs to a pair of key and account, so registering a copy of a public key gives no
/// control over another account's deposit. Silencing a key burns all its deposits.
/// @dev Burned deposits and fees stay in the contract, where no function can reach them. Recording a round
/// therefore makes no external call, and its gas does not depend on the number of deposits.
abstract contract Deposits is Membership {
    enum DepositStatus {
        None,
        Active,
        Exiting,
        Withdrawable,
        Withdrawn,
        Burned
    }

    /// @dev `unlockTime` is 0 until an exit is requested.
    struct DepositState {
        bool isPaid;
        bool isWithdrawn;
        uint64 unlockTime;
    }

    uint112 private _deposit;
    uint112 private _fee;
    uint32 private _exitDelay;
    mapping(bytes32 key => mapping(address account => DepositState)) private _depositStates;

    /// @notice From now on, each new pair of key and account pays `deposit` with its registration.
    event StakeTermsSet(uint112 deposit, uint112 fee, uint32 exitDelay);
    /// @notice The deposit no longer backs `key`, and can be withdrawn from `unlockTime` on.
    event ExitRequested(bytes32 indexed key, address indexed account, uint64 unlockTime);
    /// @notice `account` received `refund` wei.
    event DepositWithdrawn(bytes32 indexed key, address indexed account, uint256 refund);

    error InvalidStakeTerms(uint112 deposit, uint112 fee, uint32 exitDelay);
    error StakeTermsFixed();
    error WrongPayment(uint256 paid, uint256 expected);
    error NoDeposit(bytes32 key, address account);
    error ExitAlreadyRequested(bytes32 key, address account);
    error ExitNotRequested(bytes32 key, address account);
    error DepositLocked(uint64 unlockTime);
    error AlreadyWithdrawn(bytes32 key, address account);
    error RefundRejected(address account);

    /// @notice Starts the exit delay of the sender's deposit for `key`. It cannot be cancelled.
    function requestExit(bytes32 key) external {
        _requireHeld(key);
        _requireNoExit(key);
        uint64 unlockTime = uint64(block.timestamp) + _exitDelay;
        _depositStates[key][msg.sender].unlockTime = unlockTime;
        emit ExitRequested(key, msg.sender, unlockTime);
    }

    /// @notice Refunds the sender's deposit for `key`, after its exit delay or after the final record.
    function withdrawDeposit(bytes32 key) external {
        _requireHeld(key);
        DepositState storage state = _depositStates[key][msg.sender];
        require(!_isKeySilenced(key), KeySilenced(key));
        if (!_isUnlocked(state.unlockTime)) {
            require(state.unlockTime != 0, ExitNotRequested(key, msg.sender));
            revert DepositLocked(state.unlockTime);
        }
        uint256 refund = _computeRefund(key);
        state.isWithdrawn = true;
        emit DepositWithdrawn(key, msg.sender, refund);
        // The state is final before this call. `transfer` would limit the gas, and lock out contract wallets.
        // slither-disable-next-line low-level-calls
        (bool isAccepted,) = msg.sender.call{value: refund}("");
        require(isAccepted, RefundRejected(msg.sender));
    }

    /// @notice The deposit and the fee in wei, and the exit delay in seconds. All 0 in a run without stake.
    function stakeTerms() external view returns (uint112 deposit, uint112 fee, uint32 exitDelay) {
        return (_deposit, _fee, _exitDelay);
    }

    /// @notice The state of the deposit that `account` paid for `key`.
    /// @return status Burned takes precedence over every status except None and Withdrawn.
    /// @return unlockTime The end of the exit delay, or 0 if no exit was requested.
    /// @return refund The wei that the account can still claim, as of this block.
    function depositOf(bytes32 key, address account)
        external
        view
        returns (DepositStatus status, uint64 unlockTime, uint256 refund)
    {
        DepositState storage state = _depositStates[key][account];
        unlockTime = state.unlockTime;
        if (!state.isPaid) return (DepositStatus.None, 0, 0);
        if (state.isWithdrawn) return (DepositStatus.Withdrawn, unlockTime, 0);
        if (_isKeySilenced(key)) return (DepositStatus.Burned, unlockTime, 0);
        if (_isUnlocked(unlockTime)) status = DepositStatus.Withdrawable;
        else status = unlockTime == 0 ? DepositStatus.Active : DepositStatus.Exiting;
        refund = _computeRefund(key);
    }

    /// @notice Whether the final record is recorded.
    function finished() public view virtual returns (bool);

    function _setStakeTerms(uint112 deposit, uint112 fee, uint32 exitDelay) internal {
        require(_deposit == 0, StakeTermsFixed());
        require(deposit > 0 && fee <= deposit && exitDelay > 0, InvalidStakeTerms(deposit, fee, exitDelay));
        (_deposit, _fee, _exitDelay) = (deposit, fee, exitDelay);
        emit StakeTermsSet(deposit, fee, exitDelay);
    }

    /// @dev Returns the wei that the sender owes for registering `key`: 0 if its deposit is already active.
    function _openDeposit(bytes32 key) internal returns (uint256 amountDue) {
        amountDue = _deposit;
        if (amountDue == 0) return 0;
        _requireNoExit(key);
        DepositState storage state = _depositStates[key][msg.sender];
        if (state.isPaid) return 0;
        state.isPaid = true;
    }

    function _requireHeld(bytes32 key) private view {
        DepositState storage state = _depositStates[key][msg.sender];
        require(state.isPaid, NoDeposit(key, msg.sender));
        require(!state.isWithdrawn, AlreadyWithdrawn(key, msg.sender));
    }

    function _requireNoExit(bytes32 key) private view {
        require(_depositStates[key][msg.sender].unlockTime == 0, ExitAlreadyRequested(key, msg.sender));
    }

    function _isUnlocked(uint64 unlockTime) private view returns (bool) {
        // A block producer can shift the timestamp by seconds. The exit delay is meant to be hours.
        // slither-disable-next-line timestamp
        return (unlockTime != 0 && block.timestamp >= unlockTime) || finished();
    }

    function _computeRefund(bytes32 key) private view returns (uint256) {
        return _isKeyAdmitted(key) ? _deposit - _fee : _deposit;
    }
}
