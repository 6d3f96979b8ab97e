pragma solidity 0.8.39;

import {Deposits} from "../Deposits.sol";
import {Ledger} from "../Ledger.sol";
import {Fixture} from "./Fixture.sol";

/// @dev An account that, on receiving a refund, tries to withdraw and to register the same key again.
contract ReentrantWallet {
    Ledger private immutable ledger;
    bytes private registrationCall;
    bytes private withdrawalCall;
    uint256 public successfulReentryCount;

    constructor(Ledger ledger_) {
        ledger = ledger_;
    }

    receive() external payable {
        (bool hasWithdrawn,) = address(ledger).call(withdrawalCall);
        (bool hasRegistered,) = address(ledger).call(registrationCall);
        if (hasWithdrawn || hasRegistered) ++successfulReentryCount;
    }

    function setReentryCalls(bytes calldata registration, bytes calldata withdrawal) external {
        (registrationCall, withdrawalCall) = (registration, withdrawal);
    }
}

/// @dev Three accounts use three keys in any order. A model predicts the outcome of every call.
contract DepositHandler is Fixture {
    uint256 private constant COUNT = 3;
    uint112 private constant DEPOSIT = 100;
    uint112 private constant FEE = 7;
    uint32 private constant EXIT_DELAY = 50;
    uint256 private constant INITIAL_BALANCE = 1000;

    struct ModelDeposit {
        bool isPaid;
        bool isWithdrawn;
        uint256 unlockTime;
    }

    ReentrantWallet private wallet;
    address[COUNT] private accounts;
    uint256[COUNT] private expectedBalances;
    ModelDeposit[COUNT][COUNT] private deposits;
    bool[COUNT] private isAdmitted;
    bool[COUNT] private isSilenced;
    bool private isFinished;
    uint256 private time = 1;

    constructor() {
        ledger = deployLedger(createAddresses(4), 1);
        ledger.setStakeTerms(DEPOSIT, FEE, EXIT_DELAY);
        ledger.found(createAdmissions("founder", 1, "founder"));
        wallet = new ReentrantWallet(ledger);
        accounts = [address(0xA11CE), address(0xB0B), address(wallet)];
        for (uint256 i = 0; i < COUNT; ++i) {
            vm.deal(accounts[i], expectedBalances[i] = INITIAL_BALANCE);
        }
    }

    function registerKey(uint8 accountSeed, uint8 keySeed, uint8 amountSeed) external {
        (uint256 account, uint256 key) = (accountSeed % COUNT, keySeed % COUNT);
        ModelDeposit storage deposit = deposits[account][key];
        uint256 amount = [DEPOSIT, DEPOSIT, DEPOSIT, 0, DEPOSIT + 1][amountSeed % 5];
        bool isExpected = !isFinished && !isSilenced[key] && deposit.unlockTime == 0
            && amount == (deposit.isPaid ? 0 : DEPOSIT);
        if (!callAs(account, encodeRegistration(key), amount, isExpected)) return;
        deposit.isPaid = true;
        expectedBalances[account] -= amount;
    }

    function requestExit(uint8 accountSeed, uint8 keySeed) external {
        (uint256 account, uint256 key) = (accountSeed % COUNT, keySeed % COUNT);
        ModelDeposit storage deposit = deposits[account][key];
        bool isExpected = deposit.isPaid && !deposit.isWithdrawn && deposit.unlockTime == 0;
        if (callAs(account, abi.encodeCall(Deposits.requestExit, hashKey(key)), 0, isExpected)) {
            deposit.unlockTime = time + EXIT_DELAY;
        }
    }

    /// @dev Tries every key, so that a short sequence of calls often contains a successful withdrawal.
    function withdrawDeposits(uint8 accountSeed) public {
        uint256 account = accountSeed % COUNT;
        for (uint256 key = 0; key < COUNT; ++key) {
            ModelDeposit storage deposit = deposits[account][key];
            uint256 claim = computeClaim(account, key);
            bool isUnlocked = isFinished || (deposit.unlockTime != 0 && time >= deposit.unlockTime);
            bytes memory withdrawal = abi.encodeCall(Deposits.withdrawDeposit, hashKey(key));
            wallet.setReentryCalls(encodeRegistration(key), withdrawal);
            if (!callAs(account, withdrawal, 0, claim > 0 && isUnlocked)) continue;
            deposit.isWithdrawn = true;
            expectedBalances[account] += claim;
        }
    }

    function advanceTime(uint8 duration) external {
        time += duration % (2 * EXIT_DELAY);
    }

    function certifyRecord(uint8 keySeed, uint256 actionSeed) external {
        if (isFinished) return;
        uint256 key = keySeed % COUNT;
        uint256 action = uint256(keccak256(abi.encode(actionSeed))) % 10;
        string memory worker = string(abi.encode(key));
        if (action < 6) {
            admitWorker(worker, 1, abi.encode(key));
            isAdmitted[key] = true;
        } else if (action < 9) {
            silenceWorker(worker);
            isSilenced[key] = isAdmitted[key];
        } else {
            require(trySubmit(createRecords(1, true, "")) == 0);
            isFinished = true;
        }
    }

    function checkClaimsAreCovered() external view {
        uint256 total = 0;
        for (uint256 account = 0; account < COUNT; ++account) {
            for (uint256 key = 0; key < COUNT; ++key) {
                (,, uint256 refund) = ledger.depositOf(hashKey(key), accounts[account]);
                require(refund == computeClaim(account, key), "unexpected claim");
                total += refund;
            }
        }
        require(address(ledger).balance >= total, "the balance does not cover the claims");
    }

    function checkBalances() external view {
        for (uint256 i = 0; i < COUNT; ++i) {
            require(accounts[i].balance == expectedBalances[i] && accounts[i].balance <= INITIAL_BALANCE);
        }
    }

    function checkNoReentrySucceeded() external view {
        require(wallet.successfulReentryCount() == 0);
    }

    /// @dev Without any help from the aggregators, every account recovers all its claims.
    function recoverAllDeposits() external {
        for (uint8 i = 0; i < COUNT * COUNT; ++i) {
            this.requestExit(i, i / uint8(COUNT));
        }
        time += EXIT_DELAY;
        for (uint8 account = 0; account < COUNT; ++account) {
            withdrawDeposits(account);
            for (uint256 key = 0; key < COUNT; ++key) {
                require(computeClaim(account, key) == 0, "a deposit is locked");
            }
        }
    }

    function callAs(uint256 account, bytes memory data, uint256 amount, bool isExpected)
        private
        returns (bool isSuccess)
    {
        vm.warp(time);
        vm.prank(accounts[account]);
        (isSuccess,) = address(ledger).call{value: amount}(data);
        require(isSuccess == isExpected, "unexpected outcome of a call");
    }

    function computeClaim(uint256 account, uint256 key) private view returns (uint256) {
        ModelDeposit storage deposit = deposits[account][key];
        if (!deposit.isPaid || deposit.isWithdrawn || isSilenced[key]) return 0;
        return isAdmitted[key] ? DEPOSIT - FEE : DEPOSIT;
    }

    function encodeRegistration(uint256 key) private pure returns (bytes memory) {
        return abi.encodeCall(Ledger.register, createRegistrations(1, abi.encode(key), ""));
    }

    function hashKey(uint256 key) private pure returns (bytes32) {
        return keccak256(abi.encode(key));
    }
}

contract DepositInvariantsTest {
    struct FuzzSelector {
        address addr;
        bytes4[] selectors;
    }

    DepositHandler private handler;

    function setUp() public {
        handler = new DepositHandler();
    }

    function targetContracts() public view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(handler);
    }

    /// @dev `recoverAllDeposits` would end every deposit early in a sequence, so it runs only after one.
    function excludeSelectors() public view returns (FuzzSelector[] memory excluded) {
        excluded = new FuzzSelector[](1);
        excluded[0] = FuzzSelector(address(handler), new bytes4[](1));
        excluded[0].selectors[0] = DepositHandler.recoverAllDeposits.selector;
    }

    function afterInvariant() public {
        handler.recoverAllDeposits();
        handler.checkBalances();
    }

    function invariant_BalanceCoversEveryClaim() public view {
        handler.checkClaimsAreCovered();
    }

    function invariant_NobodyWithdrawsTwiceOrAnothersDeposit() public view {
        handler.checkBalances();
    }

    function invariant_ReentrancyGainsNothing() public view {
        handler.checkNoReentrySucceeded();
    }
}
