"""The equations and the simulated machines of rounding_campaign.py."""
