"""Videos of a policy at play."""
