"""The probabilities of necessity and sufficiency of text features (Joshi et al. 2022)."""
