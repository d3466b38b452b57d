"""Reading and writing files. ``tables`` is the way in, with a module for each format behind it."""
