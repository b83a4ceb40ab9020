"""The arrays of a call: their values, their layout in memory, and the guards around them."""
