"""What a data set is, the built-in ones and their downloads, the ways to split them, and shifts of their images."""
