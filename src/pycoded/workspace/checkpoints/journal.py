"""Turns, steps and the last checkpoint, as rows."""

import os

import msgspec
from msgspec.msgpack import Decoder, encode

from pycoded.masking import encodable
from pycoded.workspace.checkpoints.contents import Contents
from pycoded.workspace.checkpoints.database import Database
from pycoded.workspace.checkpoints.steps import Change, State, Step, Turn, Undo
from pycoded.workspace.checkpoints.tree import Folder, Tree

PRUNE_ABOVE_BYTES = 1024**3
MAX_LABEL_CHARACTERS = 2000
MAX_UNDOS = 10_000
_STATE: Decoder[State | None] = Decoder(State | None)
_FOLDER = Decoder(Folder)
_UNDO = Decoder(Undo)


class Journal:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.contents = Contents(database.connection)
        self._connection = database.connection
        self._tree: Tree = {}
        self._tree_version: int | None = None

    def tree(self) -> Tree:
        """The last checkpoint. Another process may have replaced it, and pruned the contents that ours named."""
        version = self.database.number("data_version")
        if version != self._tree_version:
            rows = self._connection.execute("SELECT path, folder FROM folders").fetchall()
            self._tree, self._tree_version = {path: _FOLDER.decode(folder) for path, folder in rows}, version
        return self._tree

    def save_tree(self, tree: Tree) -> None:
        self.contents.flush()
        old = self._tree
        with self._connection:
            self._connection.executemany("DELETE FROM folders WHERE path = ?", ((path,) for path in old.keys() - tree))
            changed = ((path, encode(folder)) for path, folder in tree.items() if folder is not old.get(path))
            self._connection.executemany("INSERT OR REPLACE INTO folders VALUES (?, ?)", changed)
        self._tree = tree

    def has_turn(self, turn_id: str) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM turns WHERE id = ?", (turn_id,)).fetchall())

    def open_step(self, turn: Turn, step: Step) -> int:
        self.contents.flush()
        with self._connection:
            row = (turn.id, _short(turn.label), turn.started, turn.head)
            self._connection.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", row)
            step_id: int = (
                self._connection.execute(
                    "INSERT INTO steps (turn, source, label) VALUES (?, ?, ?)",
                    (turn.id, step.source, _short(step.label)),
                ).lastrowid
                or 0
            )
            self._fill(step_id, step)
        return step_id

    def close_step(self, step_id: int, step: Step) -> None:
        """A step with nothing to tell is dropped, and so is a turn with no other."""
        self.contents.flush()
        with self._connection:
            if step.changes or step.limits:
                self._fill(step_id, step)
                return
            turn = self._connection.execute("SELECT turn FROM steps WHERE id = ?", (step_id,)).fetchone()
            self._connection.execute("DELETE FROM steps WHERE id = ?", (step_id,))
            self._connection.execute(
                "DELETE FROM turns WHERE id = ? AND NOT EXISTS (SELECT 1 FROM steps WHERE turn = turns.id)", turn
            )

    def open_last_command(self) -> int | None:
        """The id of the last step, if it is a command with no "after"."""
        query = "SELECT id, source, outcome FROM steps ORDER BY id DESC LIMIT 1"
        rows = self._connection.execute(query).fetchall()
        return int(rows[0][0]) if rows and rows[0][1:] == ("command", "open") else None

    def turns(self) -> list[Turn]:
        query = "SELECT * FROM turns ORDER BY (SELECT max(id) FROM steps WHERE turn = turns.id)"
        return [Turn(*row) for row in self._connection.execute(query)]

    def steps(self, turn_id: str) -> list[Step]:
        query = "SELECT id, source, label, outcome, limits FROM steps WHERE turn = ? ORDER BY id"
        return [
            Step(source, label, outcome, self._changes(step_id), msgspec.msgpack.decode(limits, type=tuple[str, ...]))
            for step_id, source, label, outcome, limits in self._connection.execute(query, (turn_id,)).fetchall()
        ]

    def undos(self) -> list[Undo]:
        return [_UNDO.decode(undo) for (undo,) in self._connection.execute("SELECT undo FROM undos ORDER BY id")]

    def add_undo(self, undo: Undo) -> None:
        with self._connection:
            added = self._connection.execute("INSERT INTO undos (undo) VALUES (?)", (encode(undo),))
            self._connection.execute("DELETE FROM undos WHERE id <= ? - ?", (added.lastrowid, MAX_UNDOS))

    def forget_undo(self, undo: Undo) -> None:
        query = "DELETE FROM undos WHERE id = (SELECT max(id) FROM undos WHERE undo = ?)"
        with self._connection:
            self._connection.execute(query, (encode(undo),))

    def paths_from_tools(self) -> list[bytes]:
        query = "SELECT DISTINCT path FROM steps JOIN changes ON step = id WHERE source = 'tool'"
        return [path for (path,) in self._connection.execute(query)]

    def is_too_large(self) -> bool:
        return self.database.used_bytes() > PRUNE_ABOVE_BYTES

    def prune(self, current_turn_id: str) -> None:
        """Drop contents that nothing names, then the oldest turns, until there is room to spare."""
        older = [(turn.id,) for turn in self.turns() if turn.id != current_turn_id]
        self._drop_unnamed_contents()
        while older and self.database.used_bytes() > PRUNE_ABOVE_BYTES * 3 // 4:
            count = max(1, len(older) // 4)
            with self._connection:
                self._connection.executemany("DELETE FROM turns WHERE id = ?", older[:count])
                self._connection.executemany("INSERT OR IGNORE INTO pruned VALUES (?)", older[:count])
            del older[:count]
            self._drop_unnamed_contents()

    def was_pruned(self, turn_id: str) -> bool:
        return self._connection.execute("SELECT 1 FROM pruned WHERE id = ?", (turn_id,)).fetchone() is not None

    def _drop_unnamed_contents(self) -> None:
        self._tree_version = None  # the rows count, and they can be a mix of two processes' checkpoints
        named = {state.sha256 for folder in self.tree().values() for state in folder.states.values()}
        for row in self._connection.execute("SELECT before, after FROM changes"):
            named.update(state.sha256 for state in map(_STATE.decode, row) if state)
        self.contents.keep_only(named)

    def _fill(self, step_id: int, step: Step) -> None:
        row = (step.outcome, encode(step.limits), step_id)
        self._connection.execute("UPDATE steps SET outcome = ?, limits = ? WHERE id = ?", row)
        self._connection.execute("DELETE FROM changes WHERE step = ?", (step_id,))
        rows = ((step_id, os.fsencode(each.path), encode(each.before), encode(each.after)) for each in step.changes)
        self._connection.executemany("INSERT INTO changes VALUES (?, ?, ?, ?)", rows)

    def _changes(self, step_id: int) -> tuple[Change, ...]:
        rows = self._connection.execute("SELECT path, before, after FROM changes WHERE step = ? ORDER BY 1", (step_id,))
        return tuple(Change(os.fsdecode(path), _STATE.decode(old), _STATE.decode(new)) for path, old, new in rows)


def _short(label: str) -> str:
    return encodable(label[:MAX_LABEL_CHARACTERS])
