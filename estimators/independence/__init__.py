"""Tests of the signatures: f(X) independent of Z, or of Z given Y."""
