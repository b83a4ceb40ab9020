"""A model's pooling nodes on the backends, and against the program that they came from."""
