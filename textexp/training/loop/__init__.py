"""The training loop of one run, on any device and any number of processes."""
