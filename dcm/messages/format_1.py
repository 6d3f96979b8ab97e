"""The signatures of format 1. Nothing signs them any more."""

from typing import override

from dcm.messages.envelope import EnvelopeCodec, SigningDomain


class Format1Codec(EnvelopeCodec):
    stored_format = 1

    @staticmethod
    @override
    def _encode_domain(domain: SigningDomain) -> bytes:
        """A vote did not cover the run id."""
        return EnvelopeCodec._encode_domain(domain).removesuffix(domain.run_id)

    @staticmethod
    @override
    def _digest_content(content: bytes) -> bytes:
        """The content itself was signed."""
        return content


def get_codec_type(stored_format: int) -> type[EnvelopeCodec]:
    return Format1Codec if stored_format == 1 else EnvelopeCodec
