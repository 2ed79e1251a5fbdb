"""`agentttc launch`: the proxy and an agent, in this folder."""
