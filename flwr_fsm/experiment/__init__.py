"""Engines, studies and their reports: what runs strategies and clients together."""
