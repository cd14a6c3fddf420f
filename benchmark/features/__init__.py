"""Raw rows as a network's arrays, with everything fitted on training rows."""
