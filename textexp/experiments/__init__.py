"""The published experiments, grouped by paper."""
