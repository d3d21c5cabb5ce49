"""Forks the frozen copies that a session rolls back to."""
