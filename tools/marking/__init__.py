"""Marks one notebook. It is copied into each autograder.zip, so it uses nothing else in tools."""
