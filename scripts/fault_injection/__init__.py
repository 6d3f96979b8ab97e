"""The implementation of scripts/campaign.py, chaos.py, kill.py and tamper.py."""
