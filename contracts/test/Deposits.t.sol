pragma solidity 0.8.39;

import {Deposits} from "../Deposits.sol";
import {Ledger} from "../Ledger.sol";
import {Membership} from "../Membership.sol";
import {Fixture} from "./Fixture.sol";

/// @dev This contract is the deployer, and has no `receive` function.
contract DepositsTest is Fixture {
    address private constant OWNER = address(0xA11CE);
    address private constant OTHER = address(0xB0B);
    bytes32 private constant KEY = keccak256("key");

    function setUp() public {
        ledger = deployLedger(createAddresses(4), 1);
        ledger.setStakeTerms(100, 7, 50);
        ledger.found(createAdmissions("w1.1", 1, "founder"));
        payDeposit(OWNER);
    }

    function testFuzz_PaymentIsExactlyOneDepositPerNewKey(uint8 amount) public {
        Membership.Registration[] memory list = new Membership.Registration[](4);
        (list[0], list[1]) = (Membership.Registration(1, "key", ""), Membership.Registration(1, "b", ""));
        (list[2], list[3]) = (Membership.Registration(2, "b", ""), Membership.Registration(1, "c", ""));
        vm.deal(OWNER, 1000);
        if (amount != 200) {
            vm.expectRevert(abi.encodeWithSelector(Deposits.WrongPayment.selector, amount, 200));
            vm.prank(OWNER);
            ledger.register{value: amount}(list);
        }
        vm.prank(OWNER);
        ledger.register{value: 200}(list);
    }

    function test_RunWithoutStakeAcceptsNoValue() public {
        ledger = deployLedger(createAddresses(4), 0);
        vm.expectRevert(abi.encodeWithSelector(Deposits.WrongPayment.selector, 1, 0));
        ledger.register{value: 1}(createRegistrations(1, "key", ""));
        (bool isAccepted,) = address(ledger).call{value: 1}("");
        require(!isAccepted);
    }

    function test_RefundIsDueExactlyAtTheEndOfTheDelay() public {
        requireWithdrawalReverts(
            OWNER, abi.encodeWithSelector(Deposits.ExitNotRequested.selector, KEY, OWNER)
        );
        vm.warp(1000);
        vm.prank(OWNER);
        ledger.requestExit(KEY);
        vm.warp(1049);
        requireWithdrawalReverts(OWNER, abi.encodeWithSelector(Deposits.DepositLocked.selector, 1050));
        vm.warp(1050);
        vm.prank(OWNER);
        ledger.withdrawDeposit(KEY);
        require(OWNER.balance == 100);
        requireWithdrawalReverts(
            OWNER, abi.encodeWithSelector(Deposits.AlreadyWithdrawn.selector, KEY, OWNER)
        );
    }

    function test_SilencingDuringTheExitDelayBurnsTheDepositsOfAllAccounts() public {
        payDeposit(OTHER);
        admitWorker("w1.2", 1, "key");
        vm.prank(OWNER);
        ledger.requestExit(KEY);
        silenceWorker("w1.2");
        require(trySubmit(createRecords(1, true, "")) == 0);
        vm.warp(1000);
        requireWithdrawalReverts(OWNER, abi.encodeWithSelector(Membership.KeySilenced.selector, KEY));
        requireWithdrawalReverts(OTHER, abi.encodeWithSelector(Membership.KeySilenced.selector, KEY));
    }

    function test_FinalRecordBurnsBeforeItUnlocks() public {
        admitWorker("w1.2", 1, "key");
        Ledger.Record memory record = createEmptyRecord();
        (record.isFinal, record.silenced) = (true, new string[](1));
        record.silenced[0] = "w1.2";
        submitRecord(record);
        requireWithdrawalReverts(OWNER, abi.encodeWithSelector(Membership.KeySilenced.selector, KEY));
    }

    function test_AccountThatCopiedAKeyControlsOnlyItsOwnDeposit() public {
        requireWithdrawalReverts(OTHER, abi.encodeWithSelector(Deposits.NoDeposit.selector, KEY, OTHER));
        payDeposit(OTHER);
        vm.prank(OTHER);
        ledger.requestExit(KEY);
        (Deposits.DepositStatus status,,) = ledger.depositOf(KEY, OWNER);
        require(status == Deposits.DepositStatus.Active);
    }

    function test_ExitCannotBeCancelledByRegisteringAgain() public {
        vm.prank(OWNER);
        ledger.requestExit(KEY);
        vm.expectRevert(abi.encodeWithSelector(Deposits.ExitAlreadyRequested.selector, KEY, OWNER));
        vm.prank(OWNER);
        ledger.register(createRegistrations(1, "key", ""));
    }

    function test_RejectedRefundRemainsClaimable() public {
        payDeposit(address(this));
        require(trySubmit(createRecords(1, true, "")) == 0);
        requireWithdrawalReverts(
            address(this), abi.encodeWithSelector(Deposits.RefundRejected.selector, address(this))
        );
        (,, uint256 refund) = ledger.depositOf(KEY, address(this));
        require(refund == 100);
    }

    function test_TermsAreSetOnceByTheDeployerAndEnterTheGenesis() public {
        ledger = deployLedger(createAddresses(4), 1);
        bytes32 expectedHead = keccak256(abi.encode(ledger.head(), 5, 5, 1));
        vm.expectRevert(abi.encodeWithSelector(Ledger.NotDeployer.selector, OTHER));
        vm.prank(OTHER);
        ledger.setStakeTerms(5, 5, 1);
        vm.expectRevert(abi.encodeWithSelector(Deposits.InvalidStakeTerms.selector, 5, 6, 1));
        ledger.setStakeTerms(5, 6, 1);
        ledger.setStakeTerms(5, 5, 1);
        require(ledger.head() == expectedHead);
        vm.expectRevert(abi.encodeWithSelector(Deposits.StakeTermsFixed.selector));
        ledger.setStakeTerms(9, 9, 1);
    }

    function test_TermsCannotBeSetOnceRecordsAreAccepted() public {
        for (uint32 founderCount = 0; founderCount < 2; ++founderCount) {
            ledger = deployLedger(createAddresses(4), founderCount);
            if (founderCount == 1) ledger.found(createAdmissions("w1.1", 1, "founder"));
            vm.expectRevert(abi.encodeWithSelector(Deposits.StakeTermsFixed.selector));
            ledger.setStakeTerms(5, 5, 1);
        }
    }

    function payDeposit(address account) private {
        vm.deal(account, 100);
        vm.prank(account);
        ledger.register{value: 100}(createRegistrations(1, "key", ""));
    }

    function requireWithdrawalReverts(address account, bytes memory reason) private {
        vm.expectRevert(reason);
        vm.prank(account);
        ledger.withdrawDeposit(KEY);
    }
}
