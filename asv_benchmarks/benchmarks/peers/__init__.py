"""fastreg beside other libraries, taking turns on the same data."""
