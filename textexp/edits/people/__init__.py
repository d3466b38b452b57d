"""Changing who an English text is about: names, gender and identity terms.

Within a text, one person or group always gets the same replacement, and two never get the same one.
"""
