"""The code that runs in the template and in each jail. It uses the standard library alone."""
