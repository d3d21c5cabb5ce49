"""Gives code the caller's standard input."""
