"""Running a text model: loading, tokenising, and forward passes without wasted work."""
