"""Benchmark studies, their reports, and the engines that run strategies with clients."""
