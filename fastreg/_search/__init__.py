"""Choose a penalty by cross-validation."""
