"""Formulas: from text, through factors and their coding, to the terms of a layout."""
