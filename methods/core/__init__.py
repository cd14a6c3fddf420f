"""What all networks share: the backbones, the likelihood, the random draws and the base of a method."""
