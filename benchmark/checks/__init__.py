"""The `check` command's tests of a user's method or tuner."""
