"""Saves and restores what a forked copy shares with its worker."""
