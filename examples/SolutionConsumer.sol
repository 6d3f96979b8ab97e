pragma solidity 0.8.39;

/// @notice The part of a run's Ledger that a consumer needs.
interface SolutionSource {
    function getLatestSolution()
        external
        view
        returns (uint64 round, uint64 updatedAt, int256[] memory entries);
}

/// @title A contract that reads a run's latest solution, unless it is stale
contract SolutionConsumer {
    SolutionSource public immutable ledger;
    /// @notice In seconds.
    uint64 public immutable maxAge;

    error StaleSolution(uint64 round, uint256 age);

    constructor(SolutionSource ledger_, uint64 maxAge_) {
        (ledger, maxAge) = (ledger_, maxAge_);
    }

    /// @param index The entry's index in row-major order, from 0.
    /// @return round The round that computed the solution.
    /// @return value With 18 decimals.
    function readEntry(uint256 index) external view returns (uint64 round, int256 value) {
        (uint64 latestRound, uint64 updatedAt, int256[] memory entries) = ledger.getLatestSolution();
        uint256 age = block.timestamp - updatedAt;
        require(age <= maxAge, StaleSolution(latestRound, age));
        return (latestRound, entries[index]);
    }
}
