"""More features than rows, through an m-by-m system and no n-by-n one."""
