"""Other families of methods, written on the public interfaces as a user would write them."""
