"""Agents that are programs of their own, run unmodified in the sandbox."""
