"""Partial identification: sharp bounds on counterfactuals from a trial, an observational study, or both."""
