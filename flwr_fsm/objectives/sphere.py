"""Places on the Earth, as points in space, where the 180th meridian is no edge."""

import numpy as np

from flwr_fsm.arrays import Array, Floats, Items

DIAMETER = 2 * 6371.0088
"""The Earth's mean diameter, in km."""
OFF_THE_GLOBE = "a latitude lies from −90 to 90, and a longitude from −180 to 360"


def off_the_globe(places: Array) -> Items:
    """Return the rows of latitude and longitude that are no place."""
    return np.flatnonzero((abs(places[:, 0]) > 90) | (places[:, 1] < -180) | (places[:, 1] > 360))


def points(places: Array) -> Floats:
    """Return latitudes and longitudes, in degrees, as km from the centre along three axes."""
    latitude, longitude = np.radians(places.T, dtype=np.float64)
    ring = np.cos(latitude)
    axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
    return np.asarray(DIAMETER / 2 * np.column_stack(axes))


def arcs(squares: Array) -> Array:
    """Turn squared chords, in diameters, into great-circle distances in km, in place."""
    np.arcsin(np.sqrt(squares.clip(0, 1, out=squares), out=squares), out=squares)
    squares *= DIAMETER
    return squares


def nearest(places: Array, others: Array) -> Floats:
    """Return how many km it is from each of the places to the nearest of the others."""
    ours, squares = points(places) / DIAMETER, np.full(len(places), np.inf)
    for point in points(others) / DIAMETER:
        np.minimum(squares, np.square(ours - point).sum(axis=1), out=squares)
    return arcs(squares)
