"""fastreg beside other libraries, each with its best settings and its own data layout."""
