"""Deep Q-learning itself: the loop, the agent, and its targets, losses and optimizers."""
