"""Loops that only these passes run, so that an edit here compiles no others again."""
