"""One compiled version of the Ledger, with the formulas and event layouts of the current contract source."""

from collections.abc import Iterable, Sequence

from eth_hash.auto import keccak

from chain.abi import AbiCodec, AbiEntry, decode_string, encode_values, load_artifact
from chain.backend import Log
from chain.types import (
    Admission,
    ChainError,
    DeploymentParameters,
    Registration,
    Replacement,
    RoundEvent,
    StakeTerms,
)


class ContractBuild:
    """The build of stored format `format`.

    When the contract changes, update the affected method here and keep its previous body as an override
    in the subclass of each released format.
    """

    has_accountability = True
    """Whether the contract has replacements, reports of equivocation and deposits."""

    def __init__(self, format: int) -> None:
        artifact = load_artifact(format)
        self.format = format
        self.abi: list[AbiEntry] = artifact["abi"]
        self.bytecode = bytes.fromhex(artifact["bytecode"])
        self.codec = AbiCodec(self.abi)

    def encode_deployment(self, parameters: DeploymentParameters, founder_count: int) -> bytes:
        return self.bytecode + self._encode_constructor_arguments(parameters, founder_count)

    def compute_genesis(
        self, parameters: DeploymentParameters, founders: Sequence[Admission], stake: StakeTerms | None = None
    ) -> bytes:
        """Return the `genesis()` of a Ledger that was deployed with `parameters`, `stake` and `founders`."""
        digest = keccak(self._encode_constructor_arguments(parameters, len(founders)))
        if stake:
            digest = keccak(digest + self.codec.encode_arguments("setStakeTerms", stake))
        types = ("bytes32", "string", "uint16", "bytes32")
        for founder in founders:
            digest = keccak(encode_values(types, (digest, *founder), f"the founder {founder.worker!r}"))
        return digest

    def decode_registration(self, log: Log) -> Registration:
        group, public_key, proof = self.codec.decode_event("Registered", log.data)
        return Registration(group, public_key, proof, account=log.topics[1][-20:])

    def decode_founders(self, log: Log) -> tuple[Admission, ...]:
        return _convert_admissions(self.codec.decode_event("FoundersSeated", log.data)[0])

    def decode_round(self, log: Log) -> RoundEvent:
        is_final, admitted, silenced, evidence, body = self.codec.decode_event("RoundRecorded", log.data)
        return RoundEvent(
            round=int.from_bytes(log.topics[1]),
            digest=log.topics[2],
            final=is_final,
            admitted=_convert_admissions(admitted),
            silenced=tuple(map(decode_string, silenced)),
            evidence=evidence,
            body=body,
        )

    def decode_replacements(self, log: Log) -> tuple[Replacement, ...]:
        (replaced,) = self.codec.decode_event("ReplacementsRecorded", log.data)
        return tuple(
            Replacement(group, bytes.fromhex(successor[2:]), details)
            for group, successor, details in replaced
        )

    def _encode_constructor_arguments(self, parameters: DeploymentParameters, founder_count: int) -> bytes:
        for name, value in ("run_id", parameters.run_id), ("scenario_digest", parameters.scenario_digest):
            if len(value) != 32:  # The ABI encoder would silently pad a short value.
                raise ChainError(f"{name} must have 32 bytes, not {len(value)}")
        return self.codec.encode_arguments("constructor", (*parameters, founder_count))


def has_replacements(record: bytes) -> bool:
    """Whether an encoded record of the current format lists a replacement. Word 5 is that list's offset."""
    offset = int.from_bytes(record[160:192])
    return any(record[offset : offset + 32])


def _convert_admissions(decoded: Iterable[tuple[bytes, int, bytes]]) -> tuple[Admission, ...]:
    return tuple(Admission(decode_string(worker), group, key) for worker, group, key in decoded)
