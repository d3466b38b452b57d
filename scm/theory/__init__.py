"""A checker of statements about models, in exact arithmetic, and the statements of each paper."""

# The checker imports no paper. Importing one lists its theorems and its own conditions.
import scm.theory.veitch2021.theorems  # noqa: F401
