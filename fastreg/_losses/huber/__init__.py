"""Huber's loss, which is quadratic once it is known which rows are inliers."""
