"""rolldeck's own agent."""
