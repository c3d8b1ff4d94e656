"""`fairgauge send`: sends a file's rows to a service or a topic.

Start with `sending.py`. It takes events from `outgoing.py`, hands them to one of `targets.py`, and
adds up what became of them in `outcome.py`.
"""
