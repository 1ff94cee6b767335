"""Noticing that the built-in agent is stuck or has stopped too soon, and telling it so."""
