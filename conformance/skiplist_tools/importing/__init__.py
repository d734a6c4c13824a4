"""Reads other projects' skip-lists, and writes them as one of the kit's."""
