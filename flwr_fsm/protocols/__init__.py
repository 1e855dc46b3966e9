"""Each algorithm's round logic, free of Flower: what to ask, how to count, when to stop."""
