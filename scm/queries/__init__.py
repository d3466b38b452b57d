"""Questions for a model: counterfactuals, probabilities of causation, signatures and learning."""
