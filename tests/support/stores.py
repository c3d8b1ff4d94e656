"""Looks inside a project's store."""

import uuid


def sql(project, statement):
    with project.store.write() as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def contents(project):
    """Everything in the store; for SQLite, the very bytes of its files."""
    if project.store_url.startswith("sqlite"):
        return b"".join(path.read_bytes() for path in project.folder.glob("fairgauge.db*"))
    path = project.folder / f"{uuid.uuid4()}.db"
    assert project.run("store", "backup", path).status == 0
    return path.read_bytes()
