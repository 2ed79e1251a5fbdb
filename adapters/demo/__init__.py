"""`agentttc demo`: mini-swe-agent fixes a small bug, with a real fan-out."""
