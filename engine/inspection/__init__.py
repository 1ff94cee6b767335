"""Looking inside a sandbox, live or kept."""
