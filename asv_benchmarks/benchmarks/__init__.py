"""Track fastreg over time. The peers are in a package of their own."""
