"""`dqn.check`: whether this machine gives right and fast results."""
