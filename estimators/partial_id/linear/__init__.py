"""The linear program over response functions (Balke and Pearl 1997)."""
