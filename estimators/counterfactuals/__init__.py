"""What a predictor does on counterfactual rows: the stress test for tables, and averaging over them."""
