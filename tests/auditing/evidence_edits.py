from msgspec.structs import replace

from dcm.messages.serialization import encode
from dcm.runs.evidence import EvidenceLog, decode_entries


def edit_entries(run_directory, edit):
    """Call `edit` on the list of the evidence's entries, and store the result."""
    with (run_directory / "evidence" / "rounds.bin").open("r+b", buffering=0) as file:
        log = EvidenceLog(file)
        entries = [entry for _, entry in decode_entries(log, 0)]
        edit(entries)
        log.clear()
        for entry in entries:
            log.append(encode(entry))


def edit_first_report(run_directory, round_number, edit):
    def edit_entry(entries):
        decision = entries[round_number].decision
        first, *others = decision.proposal.reports
        proposal = replace(decision.proposal, reports=(edit(first), *others))
        entries[round_number] = replace(entries[round_number], decision=replace(decision, proposal=proposal))

    edit_entries(run_directory, edit_entry)


def invalidate_report_signature(run_directory, round_number):
    """No digest covers a report's signature, so only its verification detects this."""
    edit_first_report(run_directory, round_number, lambda raw: raw[:-9] + bytes([raw[-9] ^ 1]) + raw[-8:])
