"""A training run: what surrounds the loop, from claiming a folder to saving and resuming."""
