"""A `Columns` for each library's containers. `containers.as_columns` chooses among them."""
