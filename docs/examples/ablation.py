"""`bpd` with one setting fixed and one range narrowed."""

from benchmark import built_in


class SharedNoise(built_in("bpd")):
    search_ranges = {"per_input_noise": 0, "learning_rate": (1e-3, 1e-2)}
