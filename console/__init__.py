"""rolldeck's command line and dashboard. Nothing in this package is a Python interface."""
