"""The constructor that the built-in strategies share."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar

from flwr_fsm.constraints import Constraints, FeasibleSets
from flwr_fsm.errors import check_word
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.strategies.base import SelectionStrategy
from flwr_fsm.strategies.options import Options

_signature = cache(inspect.signature)


class StandardStrategy(SelectionStrategy):
    """A strategy that builds its own protocol. A subclass only names that, as `algorithm`.

    Parameters
    ----------
    num_items : int
        The size of the catalogue.
    rank : int
        How many items to select.
    catalogue : Catalogue, optional
        The items, or anything that `load_catalogue` reads. See `Options`.
    constraint : Constraint or list of them, optional
        What else the selection must obey.
    include, exclude : iterable of int
        Items that must be in the selection, and items that must stay out.
    labelled : iterable of int
        Items that are at hand already: only what the selection adds to them counts.
    fraction_train : float
        The share of the sites asked in each round.
    seed : int
        Fixes the run.
    **options
        The algorithm's own, and the fields of `Options`.
    """

    algorithm: ClassVar[type[Protocol]]
    __signature__: ClassVar[inspect.Signature]

    def __init__(
        self,
        num_items: int,
        rank: int,
        catalogue: Any = None,
        *,
        constraint: Constraints = None,
        include: Iterable[int] = (),
        exclude: Iterable[int] = (),
        labelled: Iterable[int] = (),
        fraction_train: float = 1.0,
        seed: int = 0,
        **options: Any,
    ) -> None:
        own = _keywords(self.algorithm)
        for name in options:
            check_word(f"option of {type(self).__name__}", name, self.__signature__.parameters)
        for name, parameter in own.items():
            if parameter.default is parameter.empty and name not in options:
                raise TypeError(f"{type(self).__name__} needs `{name}`, which has no default")
        if catalogue is not None:
            from flwr_fsm.data.catalogue import Catalogue, load_catalogue

            items = catalogue if isinstance(catalogue, Catalogue) else load_catalogue(catalogue)
            options["catalogue"] = items
            if "similarity" in own and options.get("similarity") is None:
                options["similarity"] = items.similarity
        protocol = self.algorithm(
            FeasibleSets(num_items, rank, constraint, include, exclude, labelled),
            fraction=fraction_train,
            seed=seed,
            **{name: options.pop(name) for name in own.keys() & options.keys()},
        )
        super().__init__(protocol, **options)

    def __init_subclass__(cls) -> None:
        """Spell out `**options`, for `help` and for whoever checks a setting's name."""
        _, *shared, _ = inspect.signature(StandardStrategy.__init__).parameters.values()
        general = inspect.signature(Options).parameters.values()
        keywords = [
            each.replace(kind=each.KEYWORD_ONLY) for each in general if each.name != "catalogue"
        ]
        own = _keywords(cls.algorithm).values()
        cls.__signature__ = inspect.Signature([*shared, *own, *keywords])


def applicable(strategy: Callable[..., object], **options: Any) -> dict[str, Any]:
    """Return those of `options` that `strategy` takes."""
    taken = _signature(strategy).parameters
    return {name: value for name, value in options.items() if name in taken}


def _keywords(algorithm: type[Protocol]) -> Mapping[str, inspect.Parameter]:
    """Return the options that `algorithm` and its bases add to those of every protocol."""
    found: dict[str, inspect.Parameter] = {}
    for base in algorithm.__mro__[: algorithm.__mro__.index(Protocol)]:
        parameters = inspect.signature(base).parameters.values()
        found = {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY} | found
    return {name: each for name, each in found.items() if name not in ("fraction", "seed")}
