"""Runs in and out of history, in formats that other tools read and write."""
