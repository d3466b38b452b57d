"""The benchmark of shortcuts: every method on planted and natural traces of Z."""
