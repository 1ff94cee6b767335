"""The database's shape, and the steps that lead to it from any earlier one.

A released migration is never edited: a change of shape is a new one at the end. Records are
JSON, so a new field with a default needs none. Columns exist for what is searched or counted.
"""

import sqlite3
from collections.abc import Sequence

import aiosqlite

APPLICATION_ID = 0x524F4C4C  # "ROLL"

Migration = Sequence[str]

_FIRST: Migration = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        status TEXT NOT NULL,
        created_at REAL NOT NULL,
        record TEXT NOT NULL
    )""",
    """CREATE TABLE tasks (
        run_id TEXT NOT NULL REFERENCES runs,
        name TEXT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (run_id, name)
    ) WITHOUT ROWID""",
    # The last three columns are derived from attempts, so that listing runs reads no attempt.
    """CREATE TABLE trials (
        run_id TEXT NOT NULL REFERENCES runs,
        task TEXT NOT NULL,
        repeat INTEGER NOT NULL,
        position INTEGER NOT NULL,
        outcome TEXT NOT NULL DEFAULT 'pending',
        first_verdict TEXT,
        last_verdict TEXT,
        PRIMARY KEY (run_id, task, repeat)
    ) WITHOUT ROWID""",
    """CREATE TABLE attempts (
        id TEXT PRIMARY KEY,
        run_id TEXT NOT NULL,
        task TEXT NOT NULL,
        repeat INTEGER NOT NULL,
        number INTEGER NOT NULL,
        outcome TEXT NOT NULL,
        record TEXT NOT NULL,
        UNIQUE (run_id, task, repeat, number),
        FOREIGN KEY (run_id, task, repeat) REFERENCES trials
    )""",
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        attempt_id TEXT NOT NULL REFERENCES attempts,
        position INTEGER NOT NULL,
        packed BLOB NOT NULL,
        UNIQUE (attempt_id, position)
    )""",
    """CREATE TABLE verifications (
        attempt_id TEXT PRIMARY KEY REFERENCES attempts,
        packed BLOB NOT NULL
    )""",
    # A row's id is its entry's. The text arrives already split, by engine.history.terms.
    "CREATE VIRTUAL TABLE search USING fts5(terms, content = '', tokenize = 'ascii')",
)

# What a row of trials adds to each column of tallies.
_COUNTED = {
    "planned": "1",
    "passed": "{0}.outcome = 'passed'",
    "failed": "{0}.outcome = 'failed'",
    "error": "{0}.outcome = 'error'",
    "cancelled": "{0}.outcome = 'cancelled'",
    "pending": "{0}.outcome = 'pending'",
    "graded": "{0}.first_verdict IS NOT NULL",
    "passed_first": "{0}.first_verdict IS 'passed'",
    "passed_last": "{0}.last_verdict IS 'passed'",
}


def _count(sign: str, row: str) -> str:
    sums = (f"{name} = {name} {sign} ({one.format(row)})" for name, one in _COUNTED.items())
    return f"UPDATE tallies SET {', '.join(sums)} WHERE run_id = {row}.run_id;"


# Triggers keep each run's counts, so that listing runs reads no trial.
_TALLIES: Migration = (
    f"""CREATE TABLE tallies (
        run_id TEXT PRIMARY KEY REFERENCES runs,
        {", ".join(f"{name} INTEGER NOT NULL DEFAULT 0" for name in _COUNTED)}
    ) WITHOUT ROWID""",
    f"""INSERT INTO tallies
        SELECT run_id, {", ".join(f"sum({one.format('trials')})" for one in _COUNTED.values())}
        FROM trials GROUP BY run_id""",
    f"""CREATE TRIGGER trial_added AFTER INSERT ON trials BEGIN
        INSERT OR IGNORE INTO tallies (run_id) VALUES (new.run_id);
        {_count("+", "new")}
    END""",
    f"""CREATE TRIGGER trial_changed AFTER UPDATE ON trials BEGIN
        {_count("-", "old")}
        {_count("+", "new")}
    END""",
)

MIGRATIONS: list[Migration] = [_FIRST, _TALLIES]


async def pragma(db: aiosqlite.Connection, name: str) -> int:
    (row,) = await db.execute_fetchall(f"PRAGMA {name}")
    return int(row[0])


async def migrate(db: aiosqlite.Connection) -> None:
    """Bring the database up to date, wholly or not at all."""
    if await pragma(db, "user_version") >= len(MIGRATIONS):
        return
    await db.execute("BEGIN IMMEDIATE")
    try:
        # Read again under the lock: another process may have got here first.
        done = await pragma(db, "user_version")
        for version, migration in enumerate(MIGRATIONS[done:], done + 1):
            for statement in migration:
                await db.execute(statement)
            await db.execute(f"PRAGMA user_version = {version}")
        if await db.execute_fetchall("SELECT 1 FROM pragma_foreign_key_check LIMIT 1"):
            raise sqlite3.IntegrityError("some rows would refer to rows that are gone")
        await db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        await db.commit()
    except BaseException:
        await db.rollback()
        raise
