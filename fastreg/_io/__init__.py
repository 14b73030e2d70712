"""Saved files, as docs/file-format.md describes them. No other package knows a saved name.

`storage.read` brings a file up to the current version, so the decoders read only that one.
"""
