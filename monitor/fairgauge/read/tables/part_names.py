"""What a file's name says about it, in a folder of parts. Names have `/` between their folders."""

STREAM_LOG = "_spark_metadata"
"""The folder in which a Spark stream lists the files that it has committed."""


def is_hidden_folder(name: str) -> bool:
    """Whether a folder is a writer's own, such as `_temporary`, and no partition."""
    return name.startswith(("_", ".")) and "=" not in name


def is_passed_over(name: str) -> bool:
    """Whether a file is a marker, a checksum or something else that its writer has hidden."""
    *folders, last = name.split("/")
    return last.startswith(("_", ".")) or any(map(is_hidden_folder, folders))


def is_in_stream_log(name: str) -> bool:
    *folders, last = name.split("/")
    return folders[-1:] == [STREAM_LOG] and last[:1].isdigit()
