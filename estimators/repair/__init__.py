"""Post-processing that gives any classifier the signature of counterfactual invariance."""
