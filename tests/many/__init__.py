"""Groups, windows and many targets."""
