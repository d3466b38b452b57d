"""Behavioural tests of a classifier: invariance tests, as in CheckList, and contrast sets."""
