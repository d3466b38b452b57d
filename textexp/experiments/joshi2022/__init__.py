"""The experiments of Joshi, Pan and He (2022)."""
