"""Methods that learn tasks one after another, with one shared head and no task label."""
