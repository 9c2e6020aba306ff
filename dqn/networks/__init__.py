"""Q-networks: a trunk, a head and a readout, each chosen when the network is built.

The names and shapes of the parameters are part of the policy file format.
"""
