"""Many copies of one game behind one interface, whatever runs them."""
