"""Do we know which way is better? The guard on an `ok` that rests on an assumption about it."""

from fairgauge.policy.evaluate.guards.trips import Guard

GUARDS: tuple[Guard, ...] = ()
