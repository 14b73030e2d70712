"""Drive the kernels for many fits. They leave each verdict in the table's ``status``."""
