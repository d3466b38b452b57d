"""Sampling a model, on its own or as a Pyro program."""
