"""The report's figures. They share the look defined in ``style``."""
