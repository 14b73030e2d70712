"""The user's columns as rows of features, which are made as they are read."""
