"""The residual networks on which every built-in method runs."""
