"""Says where an erased person may still be."""

from collections.abc import Collection

from fairgauge.store.scrubbing import left_in_files
from fairgauge.store.store import Store


def leftovers(store: Store, models: Collection[str] | None) -> list[str]:
    """The sentences to give just after an erasure from some models, or from all."""
    notes = []
    for model, source, follows in store.removals.sources_behind(models):
        later = (
            "It erases them from its state and its counts at its next run."
            if follows
            else "A Spark job erases them at its next run. Any other sender must do so itself."
        )
        notes.append(f"Model {model} also has counts from {source}, which may hold them. {later}")
    if in_files := left_in_files(store.database):
        notes.append(in_files)
    return notes
