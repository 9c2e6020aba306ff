"""What later papers and your own callbacks change. Nature DQN uses none of it."""
