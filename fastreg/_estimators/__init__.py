"""The estimators of `fastreg.sklearn`."""
