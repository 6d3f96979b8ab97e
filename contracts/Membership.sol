pragma solidity 0.8.39;

import {Committee} from "./Committee.sol";

/// @title The workers of a run
/// @notice Any account may register a worker, but only the inheriting contract admits or silences one.
/// The mapping between worker ids and keys is one-to-one and permanent.
abstract contract Membership is Committee {
    /// @notice Requests admission to `group`. `proof` is the key's signature over run, group and account.
    struct Registration {
        uint16 group;
        bytes publicKey;
        bytes proof;
    }

    /// @notice Admits `worker` (an id such as "w1.2"). `key` is the keccak256 of its public key.
    struct Admission {
        string worker;
        uint16 group;
        bytes32 key;
    }

    /// @dev Group numbers start at 1, so group 0 means that the key is not admitted.
    struct WorkerState {
        uint16 group;
        bool isSilenced;
        uint64 silencedIn;
    }

    /// @notice The maximum size of a registered public key, in bytes.
    uint256 public constant MAX_KEY_SIZE = 1024;
    /// @notice The maximum size of a registered proof, in bytes.
    uint256 public constant MAX_PROOF_SIZE = 256;

    mapping(string worker => bytes32 key) private _keyOf;
    mapping(bytes32 key => WorkerState) private _workerStates;
    string[] private _silencedWorkers;

    /// @notice `account` requested admission to `group`. The aggregators verify the proof.
    event Registered(address indexed account, uint16 group, bytes publicKey, bytes proof);

    error UnknownGroup(uint16 group);
    error KeyTooLong(uint256 size);
    error ProofTooLong(uint256 size);
    error KeySilenced(bytes32 key);
    error NotSilenced(string worker);

    /// @notice The group and key of `worker`, silenced or not. Both are zero if it is not admitted.
    function seatOf(string calldata worker) external view returns (uint16 group, bytes32 key) {
        key = _keyOf[worker];
        group = _workerStates[key].group;
    }

    /// @notice Whether a record has silenced `worker`.
    function isSilenced(string calldata worker) external view returns (bool) {
        return _workerStates[_keyOf[worker]].isSilenced;
    }

    /// @notice The round whose record silenced `worker`. Reverts if none did.
    function silencedIn(string calldata worker) external view returns (uint64) {
        WorkerState storage state = _workerStates[_keyOf[worker]];
        require(state.isSilenced, NotSilenced(worker));
        return state.silencedIn;
    }

    /// @notice Every silenced worker, earliest first, and the round in which each was silenced.
    function silencedWorkers() external view returns (string[] memory workers, uint64[] memory inRounds) {
        workers = _silencedWorkers;
        inRounds = new uint64[](workers.length);
        for (uint256 i = 0; i < workers.length; ++i) {
            inRounds[i] = _workerStates[_keyOf[workers[i]]].silencedIn;
        }
    }

    /// @dev Stores nothing. The EVM cannot verify a DSA proof, so a reservation of a key or of a queue
    /// position could be taken by copying a public key or by flooding.
    function _register(Registration calldata registration) internal returns (bytes32 key) {
        (uint16 group, bytes calldata publicKey, bytes calldata proof) =
            (registration.group, registration.publicKey, registration.proof);
        require(_isGroup(group), UnknownGroup(group));
        require(publicKey.length <= MAX_KEY_SIZE, KeyTooLong(publicKey.length));
        require(proof.length <= MAX_PROOF_SIZE, ProofTooLong(proof.length));
        key = keccak256(publicKey);
        require(!_isKeySilenced(key), KeySilenced(key));
        emit Registered(msg.sender, group, publicKey, proof);
    }

    /// @dev Admits a worker, unless its group is unknown, its key is zero, or its id or key is in use.
    /// A silenced key remains in use, so it is never admitted again.
    function _admit(Admission memory admission) internal returns (bool isAdmitted) {
        (string memory worker, uint16 group, bytes32 key) = (admission.worker, admission.group, admission.key);
        WorkerState storage state = _workerStates[key];
        if (!_isGroup(group) || key == 0 || state.group != 0 || _keyOf[worker] != 0) return false;
        _keyOf[worker] = key;
        state.group = group;
        return true;
    }

    /// @dev Has no effect on a worker that is not admitted or is already silenced.
    function _silence(string memory worker, uint64 round) internal {
        WorkerState storage state = _workerStates[_keyOf[worker]];
        if (state.group == 0 || state.isSilenced) return;
        state.isSilenced = true;
        state.silencedIn = round;
        _silencedWorkers.push(worker);
    }

    function _isKeyAdmitted(bytes32 key) internal view returns (bool) {
        return _workerStates[key].group != 0;
    }

    function _isKeySilenced(bytes32 key) internal view returns (bool) {
        return _workerStates[key].isSilenced;
    }
}
