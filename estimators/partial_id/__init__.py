"""Sharp bounds on counterfactual probabilities from a trial, an observational study, or both."""
