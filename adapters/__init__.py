"""Ways in: the mini-swe-agent model classes, the proxy, the launcher of agents, and the demo."""
