"""The theorems of Veitch et al. (2021), and their symbolic proofs."""
