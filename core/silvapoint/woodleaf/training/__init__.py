"""Training data, losses and the training loop of wood-leaf networks."""
