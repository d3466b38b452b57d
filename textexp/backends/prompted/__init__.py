"""Language models as classifiers and rewriters: on this machine, or behind an OpenAI-compatible endpoint."""
