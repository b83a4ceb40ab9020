"""Backends run in worker processes, forked from a server that has the framework loaded."""
