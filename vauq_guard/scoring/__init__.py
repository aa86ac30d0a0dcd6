"""From a model's token probabilities to VAUQ, the signals and the risk."""
