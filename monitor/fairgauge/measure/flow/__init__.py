"""Tells when a stream of decisions has stopped or thinned, by what is usual for that stream."""
