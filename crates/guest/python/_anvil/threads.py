"""Decides whether a fork can do without this process's other threads, and revives their pools."""
