"""Describing failures: small witnesses, causes and regions. It cannot change a verdict."""
