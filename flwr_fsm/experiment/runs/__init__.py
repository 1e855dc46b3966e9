"""One simulated run: its settings, its problem and its measures."""
