"""A site's lasting record: what it has disclosed, and the noised answers that its budget paid for.

It is one SQLite file, whose transactions make a charge atomic under crashes and races.
"""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_data_path

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError

FORMAT = 1
LEDGER_KEY = "fsm-ledger"
_SCHEMA = f"""
CREATE TABLE accounts (name TEXT, source TEXT, PRIMARY KEY (name, source));
CREATE TABLE answers (
    name TEXT, source TEXT, question TEXT, epsilon REAL, edition TEXT, counts BLOB, seal TEXT
);
CREATE TABLE disclosures (
    time TEXT, site TEXT, run TEXT, round INTEGER, catalogue TEXT, kind TEXT, numbers INTEGER,
    masked INTEGER, epsilon REAL, repeated INTEGER
);
PRAGMA user_version = {FORMAT};
"""
_PATIENCE = 120
"""Seconds to wait for another process that is writing."""


class Account(NamedTuple):
    """Whose budget it is. Two that have shared a name or a source are one, for good."""

    name: str
    source: str


class Disclosure(NamedTuple):
    """One reply that left a site."""

    time: str
    site: str
    run: str
    round: int
    catalogue: str
    kind: str
    numbers: int
    """The items that a ballot named, or the length of a vector."""
    masked: bool
    epsilon: float | None = None
    """None for a reply without noise."""
    repeated: bool = False
    """Whether it was a stored answer, sent again at no cost."""


class StoredAnswer(NamedTuple):
    """A noised census, and what it cost."""

    name: str
    source: str
    question: str
    epsilon: float
    edition: str
    """The stamp that the records had."""
    counts: bytes

    @property
    def seal(self) -> str:
        """A checksum, since SQLite keeps none."""
        return hashlib.sha256(repr(self[:-1]).encode() + self.counts).hexdigest()


class DisclosureLedger:
    """The file under ``fsm-ledger``, or else in the user's data folder. Sites may share one."""

    def __init__(self, node_config: Mapping[str, Any]) -> None:
        default = user_data_path("flwr-fsm") / "ledger.sqlite"
        self.path = Path(str(node_config.get(LEDGER_KEY, default))).expanduser().absolute()

    def note(self, disclosure: Disclosure) -> None:
        """Log a reply that costs no budget."""
        with self._transaction() as db:
            _insert(db, "disclosures", disclosure)

    def release(
        self,
        disclosure: Disclosure,
        account: Account,
        question: str,
        edition: str,
        draw: Callable[[list[float]], Floats],
    ) -> tuple[Floats, str]:
        """Return the answer to `question` and its records' edition, once both are on the disk.

        If none is stored, `draw` gets the ε of each earlier answer, and gives a new one or raises.
        """
        assert disclosure.epsilon is not None
        with self._transaction() as db:  # Kept even if the question is then refused.
            _insert(db, "accounts", account)
        with self._transaction() as db:
            earlier = self._answers(db, account)
            answer = next((each for each in earlier if each.question == question), None)
            _insert(db, "disclosures", disclosure._replace(repeated=answer is not None))
            if answer is None:
                counts = draw([each.epsilon for each in earlier]).astype("<f8").tobytes()
                answer = StoredAnswer(*account, question, disclosure.epsilon, edition, counts)
                _insert(db, "answers", (*answer, answer.seal))
        return np.frombuffer(answer.counts, "<f8").astype(np.float64), answer.edition

    def answers(self, account: Account) -> list[StoredAnswer]:
        """Return all that the budget of `account` has paid for."""
        with self._transaction() as db:
            return self._answers(db, account)

    def disclosures(self) -> list[Disclosure]:
        """Return the log, oldest first."""
        if not self.path.exists():
            return []
        with self._transaction("DEFERRED") as db:
            rows = map(Disclosure._make, db.execute("SELECT * FROM disclosures ORDER BY rowid"))
            return [e._replace(masked=bool(e.masked), repeated=bool(e.repeated)) for e in rows]

    def _answers(self, db: sqlite3.Connection, account: Account) -> list[StoredAnswer]:
        rows = db.execute("SELECT * FROM answers").fetchall()
        answers = [StoredAnswer._make(row[:-1]) for row in rows]
        whole = db.execute("PRAGMA quick_check").fetchall() == [("ok",)] and all(
            isinstance(answer.counts, bytes) and answer.seal == row[-1]
            for answer, row in zip(answers, rows, strict=True)
        )
        if not whole:
            raise sqlite3.DatabaseError("it is damaged")
        known = {*db.execute("SELECT * FROM accounts"), *(answer[:2] for answer in answers)}
        names, sources = {account.name}, {account.source}
        while linked := {each for each in known if each[0] in names or each[1] in sources}:
            names |= {name for name, _ in linked}
            sources |= {source for _, source in linked}
            known -= linked
        return [answer for answer in answers if answer.name in names]

    @contextmanager
    def _transaction(self, kind: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        """Commit the block whole or not at all. An immediate one shuts other writers out."""
        try:
            if not self.path.exists():
                self._create()
            address = f"{self.path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, _PATIENCE, uri=True)) as db, db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute(f"BEGIN {kind}")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version != FORMAT:
                    raise sqlite3.DatabaseError(f"it is in format {version}, not {FORMAT}")
                yield db
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"{self.path}: the ledger cannot be used: {error}. Restore it from a backup if it "
                f"is damaged; {LEDGER_KEY} says where it is"
            ) from error

    def _create(self) -> None:
        """Let the file appear with its tables, so that an empty one is known to be damaged."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            (draft := Path(folder, "ledger")).touch(0o600)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            with suppress(FileExistsError):  # Unlike a rename, this never replaces a rival's.
                os.link(draft, self.path)


def _insert(db: sqlite3.Connection, table: str, row: tuple[object, ...]) -> None:
    db.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
