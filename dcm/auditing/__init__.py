"""The audit: verifies every signature and derives every record and number again."""
