"""Baselines: known faults and pins, in a TOML file that people may edit."""
