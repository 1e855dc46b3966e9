"""A model's arrays as one vector, and back."""

from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError

Model: TypeAlias = dict[str, NDArray[Any]]


class ModelLayout:
    """Maps a model's floating-point arrays to one vector and back.

    Other arrays, such as the step counters of batch normalisation, keep their first values. So
    do numbers that start out infinite, as in an attention mask.
    """

    def __init__(self, model: Model) -> None:
        self.shapes = {key: array.shape for key, array in model.items()}
        self._fixed = {key: array for key, array in model.items() if array.dtype.kind != "f"}
        self._dtypes = {key: array.dtype for key, array in model.items() if key not in self._fixed}
        ends = list(accumulate((model[key].size for key in self._dtypes), initial=0))
        if not ends[-1]:
            raise InputError("the model has no floating-point arrays, so updates cannot be valued")
        self.size = ends[-1]
        self.dtype = np.result_type(np.float32, *self._dtypes.values())
        self.columns = {
            key: slice(*span) for key, span in zip(self._dtypes, pairwise(ends), strict=True)
        }
        self.precisions = {key: float(np.finfo(dtype).eps) for key, dtype in self._dtypes.items()}
        first = self._joined(model)
        self._masked = np.flatnonzero(~np.isfinite(first))
        self._mask = first[self._masked]

    def flatten(self, model: Model) -> Floats:
        """Return the model as one vector."""
        vector = self._joined(model)
        vector[self._masked] = 0
        return vector

    def unflatten(self, vectors: Floats) -> Model:
        """Return the arrays of a stack of vectors, each with the stack's first axis."""
        lead = vectors.shape[:-1]
        if len(self._masked):
            vectors = vectors.copy()
            vectors[..., self._masked] = self._mask
        return {
            key: np.broadcast_to(self._fixed[key], lead + shape)
            if key in self._fixed
            else vectors[..., self.columns[key]]
            .reshape(lead + shape)
            .astype(self._dtypes[key], copy=False)
            for key, shape in self.shapes.items()
        }

    def _joined(self, model: Model) -> Floats:
        return np.concatenate([model[key].ravel() for key in self._dtypes], dtype=self.dtype)
