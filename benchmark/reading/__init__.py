"""A user's file, folder or frame, read as a table or as images."""
