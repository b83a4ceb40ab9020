"""From the cases that turn the gate red to their causes, each with a witness and a region."""
