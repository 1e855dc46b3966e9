"""Collects replies from Flower's own grids, sooner than they would and never past the deadline."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from flwr_fsm.flower_internals import is_unreadable_reply

_T = TypeVar("_T")
_PULLS_PER_SECOND = 100
"""The most that a SuperLink is asked for, however many sites are waited for."""


def poll_together(
    grid: Grid, messages: list[Message], timeout: float, pause: float
) -> list[Message]:
    """Do as `send_and_receive`, with one look for all replies."""
    waiting = set(filter(None, grid.push_messages(messages)))
    replies: list[Message] = []
    for _ in _looks(timeout, pause):
        replies += grid.pull_messages(waiting)
        waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        if not waiting:
            break
    return replies


def poll_apart(grid: Grid, messages: list[Message], timeout: float, pause: float) -> list[Message]:
    """Do as `send_and_receive`, with a thread for each reply.

    A pull blocks for minutes on a reply whose upload broke off, and raises on one that it cannot
    deserialize. Either way it loses all the others that it was to fetch.
    """
    pushed = set(grid.push_messages(messages))
    pause = max(pause, len(messages) / _PULLS_PER_SECOND)

    def fetch(message: Message) -> list[Message]:
        for _ in _looks(timeout, pause):
            try:
                if replies := list(grid.pull_messages([message.metadata.message_id])):
                    return replies
            except Exception as error:
                if not is_unreadable_reply(error):
                    raise
                return [Message(RecordDict(), reply_to=message)]
        return []

    works = [partial(fetch, each) for each in messages if each.metadata.message_id in pushed]
    return [reply for replies in within(timeout, *works) for reply in replies]


def within(seconds: float, *works: Callable[[], _T]) -> list[_T]:
    """Run the works side by side. Return what those that end in time give, and leave the rest."""
    deadline = time.monotonic() + seconds
    outcomes: SimpleQueue[_T | Exception] = SimpleQueue()

    def attempt(work: Callable[[], _T]) -> None:
        try:
            outcomes.put(work())
        except Exception as error:
            outcomes.put(error)

    for work in works:
        Thread(target=attempt, args=[work], daemon=True).start()
    results: list[_T] = []
    for _ in works:
        try:
            outcome = outcomes.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            break
        if isinstance(outcome, Exception):
            raise outcome
        results.append(outcome)
    return results


def _looks(timeout: float, pause: float) -> Iterator[None]:
    """Yield often at first and ten times more rarely at length, but often again near the end."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < timeout:
        left = timeout - waited
        time.sleep(min(max(waited / 20, pause), 10 * pause, max(left / 2, min(left, pause / 2))))
        yield
