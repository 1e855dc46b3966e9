"""The Shapley value of any game, exact or sampled."""
