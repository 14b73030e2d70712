"""The pictures that `fastreg.plot` offers."""
