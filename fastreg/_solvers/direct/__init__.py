"""The normal equation, to ten digits or with a warning."""
