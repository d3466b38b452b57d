"""Random models, and the search among them for counterexamples."""
