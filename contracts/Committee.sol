pragma solidity 0.8.39;

/// @title The aggregators of a run
/// @notice Each group has one aggregator. Only the inheriting contract replaces one. An address serves once.
abstract contract Committee {
    /// @notice Makes `successor` the aggregator of `group`. `details` is opaque to the contract.
    struct Replacement {
        uint16 group;
        address successor;
        bytes details;
    }

    /// @dev Group numbers start at 1, so group 0 means that the address is retired or has never served.
    /// `predecessor` is zero for a founding aggregator.
    struct AggregatorState {
        uint16 group;
        bool hasServed;
        address predecessor;
    }

    /// @notice The maximum number of aggregators, such that a bitmap of them fits in one word.
    uint256 public constant MAX_AGGREGATORS = 256;

    uint256 private immutable _groupCount;
    address[] private _currentAggregators;
    mapping(address aggregator => AggregatorState) private _aggregatorStates;

    error InvalidAggregatorCount(uint256 count);
    error InvalidAggregator(address aggregator);

    /// @param members The aggregators, distinct and non-zero. Group g belongs to `members[g - 1]`.
    constructor(address[] memory members) {
        uint256 count = members.length;
        require(count > 0 && count <= MAX_AGGREGATORS, InvalidAggregatorCount(count));
        for (uint16 group = 1; group <= count; ++group) {
            address member = members[group - 1];
            require(_canServe(member), InvalidAggregator(member));
            _aggregatorStates[member] = AggregatorState(group, true, address(0));
        }
        _currentAggregators = members;
        _groupCount = count;
    }

    /// @notice The aggregators at deployment, in the order of their groups. The genesis covers this list.
    function aggregators() external view returns (address[] memory) {
        address[] memory members = _currentAggregators;
        for (uint256 i = 0; i < members.length; ++i) {
            while (_aggregatorStates[members[i]].predecessor != address(0)) {
                members[i] = _aggregatorStates[members[i]].predecessor;
            }
        }
        return members;
    }

    /// @notice The aggregators that certify the next record, in the order of their groups.
    function currentAggregators() external view returns (address[] memory) {
        return _currentAggregators;
    }

    /// @notice The number of votes that certify a record. Any two quorums share an honest aggregator.
    function quorum() public view returns (uint256) {
        uint256 maxFaulty = (_groupCount - 1) / 3;
        return (_groupCount + maxFaulty) / 2 + 1;
    }

    /// @notice The group of a current aggregator, or 0 for any other address.
    function groupOf(address aggregator) public view returns (uint256) {
        return _aggregatorStates[aggregator].group;
    }

    /// @notice Whether `aggregator` is a current or a retired aggregator.
    function hasServed(address aggregator) public view returns (bool) {
        return _aggregatorStates[aggregator].hasServed;
    }

    /// @dev Has no effect if the group is unknown, or if the successor is zero or has served.
    function _replace(Replacement memory replacement) internal {
        (uint16 group, address successor) = (replacement.group, replacement.successor);
        if (!_isGroup(group) || !_canServe(successor)) return;
        address predecessor = _currentAggregators[group - 1];
        _aggregatorStates[predecessor].group = 0;
        _aggregatorStates[successor] = AggregatorState(group, true, predecessor);
        _currentAggregators[group - 1] = successor;
    }

    function _isGroup(uint16 group) internal view returns (bool) {
        return group > 0 && group <= _groupCount;
    }

    function _canServe(address candidate) private view returns (bool) {
        return candidate != address(0) && !hasServed(candidate);
    }
}
