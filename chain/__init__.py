"""Ethereum in bytes: the Ledger contract, its client, and the back ends that run it.

Import from the submodules. Only `chain.embedded` loads an EVM, which is slow to import.
"""
