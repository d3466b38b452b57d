"""Models as files, formulas and pictures."""
