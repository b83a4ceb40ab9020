"""The readers, one for each format. `reading.read_model` is the way in."""
