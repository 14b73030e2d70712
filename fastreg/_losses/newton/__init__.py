"""Logistic and Poisson fits without effects, by Newton's method on the working rows."""
