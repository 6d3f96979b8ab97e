pragma solidity 0.8.39;

import {Ledger} from "../Ledger.sol";
import {Membership} from "../Membership.sol";
import {Fixture, Vm} from "./Fixture.sol";

contract MembershipTest is Fixture {
    function setUp() public {
        ledger = deployLedger(createAddresses(4), 1);
        ledger.found(createAdmissions("w1.1", 1, "founder"));
    }

    function testFuzz_CopiedPublicKeyDoesNotBlockItsOwner(address attacker, address owner, uint8 group)
        public
    {
        vm.recordLogs();
        vm.prank(attacker);
        ledger.register(createRegistrations(group % 4 + 1, "key", "forged"));
        vm.prank(owner);
        ledger.register(createRegistrations(2, "key", "proof"));
        Vm.Log memory log = vm.getRecordedLogs()[1];
        require(log.topics[1] == bytes32(uint256(uint160(owner))));
        require(keccak256(log.data) == keccak256(abi.encode(2, "key", "proof")));

        admitWorker("w2.1", 2, "key");
        requireAdmission("w2.1", 2, keccak256("key"));
    }

    function test_RegistrationFloodWritesNoStorageAndBlocksNoAdmission() public {
        vm.record();
        for (uint160 i = 0; i < 1000; ++i) {
            vm.prank(address(i));
            ledger.register(createRegistrations(1, abi.encode(i), ""));
        }
        (bytes32[] memory reads, bytes32[] memory writes) = vm.accesses(address(ledger));
        require(reads.length > 0 && writes.length == 0);
        ledger.register(createRegistrations(1, "key", "proof"));
        admitWorker("w1.2", 1, "key");
        requireAdmission("w1.2", 1, keccak256("key"));
    }

    function testFuzz_RegistrationForAnUnknownGroupIsRejected(uint16 group) public {
        vm.assume(group == 0 || group > 4);
        vm.expectRevert(abi.encodeWithSelector(Membership.UnknownGroup.selector, group));
        ledger.register(createRegistrations(group, "key", ""));
    }

    function test_RegistrationSizeLimits() public {
        ledger.register(createRegistrations(4, new bytes(1024), new bytes(256)));
        vm.expectRevert(abi.encodeWithSelector(Membership.KeyTooLong.selector, 1025));
        ledger.register(createRegistrations(4, new bytes(1025), ""));
        vm.expectRevert(abi.encodeWithSelector(Membership.ProofTooLong.selector, 257));
        ledger.register(createRegistrations(4, "", new bytes(257)));
    }

    function test_RegistrationAfterTheFinalRecordIsRejected() public {
        require(trySubmit(createRecords(2, true, "")) == 0);
        vm.expectRevert(abi.encodeWithSelector(Ledger.RunFinished.selector, 1));
        ledger.register(createRegistrations(1, "key", ""));
    }

    function test_SilencedKeyRemainsSilenced() public {
        silenceWorker("w1.1");
        vm.expectRevert(abi.encodeWithSelector(Membership.KeySilenced.selector, keccak256("founder")));
        ledger.register(createRegistrations(2, "founder", ""));
        admitWorker("w2.1", 2, "founder");
        requireAdmission("w2.1", 0, 0);
        admitWorker("w1.1", 1, "fresh");
        silenceWorker("w1.1");
        requireAdmission("w1.1", 1, keccak256("founder"));
        require(ledger.isSilenced("w1.1") && ledger.silencedIn("w1.1") == 0);
    }

    function test_SilencingAnUnknownIdHasNoEffect() public {
        silenceWorker("w1.2");
        admitWorker("w1.2", 1, "key");
        require(!ledger.isSilenced("w1.2"));
        vm.expectRevert(abi.encodeWithSelector(Membership.NotSilenced.selector, "w1.2"));
        ledger.silencedIn("w1.2");
    }

    function test_ZeroKeyIsNotAdmitted() public {
        Ledger.Record memory record = createEmptyRecord();
        record.admitted = createAdmissions("w1.2", 1, "");
        record.admitted[0].key = 0;
        submitRecord(record);
        requireAdmission("w1.2", 0, 0);
        requireAdmission("unknown", 0, 0);
    }

    function testFuzz_OnlyTheDeployerAdmitsFounders(address other) public {
        vm.assume(other != address(this));
        ledger = deployLedger(createAddresses(4), 1);
        vm.expectRevert(abi.encodeWithSelector(Ledger.NotDeployer.selector, other));
        vm.prank(other);
        ledger.found(createAdmissions("w1.1", 1, "key"));
    }

    function test_NoRecordBeforeTheLastFounderAndNoFounderAfterIt() public {
        ledger = deployLedger(createAddresses(4), 2);
        ledger.found(createAdmissions("w1.1", 1, "a"));
        require(trySubmit(createRecords(1, false, "")) == Ledger.FoundersMissing.selector);
        vm.expectRevert(abi.encodeWithSelector(Ledger.InvalidFounder.selector, "w1.2"));
        ledger.found(createAdmissions("w1.2", 1, "a"));
        ledger.found(createAdmissions("w1.2", 1, "b"));
        bytes32 genesis = ledger.head();
        require(trySubmit(createRecords(1, false, "")) == 0);

        vm.expectRevert(abi.encodeWithSelector(Ledger.TooManyFounders.selector, 1, 0));
        ledger.found(createAdmissions("w1.3", 1, "c"));
        vm.expectRevert(abi.encodeWithSelector(Ledger.EmptyBatch.selector));
        ledger.found(new Membership.Admission[](0));
        require(ledger.genesis() == genesis);
    }

    function test_RoundZeroIsRejectedWithOtherFounders() public {
        bytes[] memory records = createRecords(1, false, "");
        ledger = deployLedger(createAddresses(4), 1);
        ledger.found(createAdmissions("w1.1", 1, "impostor"));
        require(trySubmit(records) == Ledger.WrongPrevious.selector);
    }

    function requireAdmission(string memory worker, uint16 group, bytes32 key) private view {
        (uint16 actualGroup, bytes32 actualKey) = ledger.seatOf(worker);
        require(actualGroup == group && actualKey == key, "unexpected group or key");
    }
}
