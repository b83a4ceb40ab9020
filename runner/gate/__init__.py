"""The verdict on each case, from its result and the baseline. Nothing here imports triage."""
