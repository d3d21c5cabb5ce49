"""Encodes and decodes values. The modules here are symlinks to the jail's, so both sides use the same code."""
