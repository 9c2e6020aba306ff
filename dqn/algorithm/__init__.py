"""DQN itself. Read `loop`, `agent` and `objective` in that order, beside docs/algorithm.md."""
