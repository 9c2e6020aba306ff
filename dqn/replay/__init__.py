"""The replay buffer, and the samplers that draw from it."""
