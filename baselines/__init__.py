"""The known faults of the pinned frameworks. Their pins are not installed."""
