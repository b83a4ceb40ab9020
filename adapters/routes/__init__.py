"""Backends that are one function over a whole model: a runtime, an optimiser or a compiler."""
