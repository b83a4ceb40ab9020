"""The record of a run, and the words in which its cases and findings are shown."""
