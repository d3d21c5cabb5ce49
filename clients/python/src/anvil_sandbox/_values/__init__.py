"""The codec for values. Its files are links to those that the jail runs."""
