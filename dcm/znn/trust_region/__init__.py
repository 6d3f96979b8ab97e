"""The screen `trust-region`, which bounds the error without knowing any worker's model."""
