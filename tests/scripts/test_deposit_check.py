from fault_injection.deposit_check import find_burned_deposits

from dcm.consensus.record import Admission, Record


def create_record(admitted=(), silenced=()):
    return Record(0, b"", False, [Admission(name, 1, b"") for name in admitted], silenced, (), b"", b"")


def test_contract_burns_the_deposits_of_silenced_joining_workers_only():
    records = [create_record(["w1.3", "w2.3"]), create_record(), create_record(["w1.4"], ["w1.1", "w2.3"])]
    assert find_burned_deposits(records) == {"w2.3"}
    assert find_burned_deposits([create_record(silenced=["w1.1"])]) == set()
