"""The text experiments of Veitch et al. (2021)."""
