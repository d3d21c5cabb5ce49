"""Forks a worker and locks it in. It uses the standard library alone."""
