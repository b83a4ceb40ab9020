"""Backends that are not in Python: a C file, a shared library, or a command."""
