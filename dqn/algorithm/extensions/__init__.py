"""What later papers change. Nature DQN uses none of it."""
