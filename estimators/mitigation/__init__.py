"""Ways to keep a model from leaning on Z: penalties, reweighting, logit pairing and concept erasure."""
