"""One module per method, and the table that names them."""
