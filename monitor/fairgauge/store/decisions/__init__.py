"""The stored decisions: how events change them, and how a change is written.

Each id has one row, which gathers the parts of its decision as they arrive. To follow a batch in:

1. `intake.py` opens the transaction, and splits the batch by model.
2. `keeping_out.py` drops what was erased or retracted.
3. `model_batch.py` fetches one model's rows, and does the bookkeeping around the next two steps.
4. `assembly.py` applies the counting rules, which gives a `Change`. It has no SQL.
5. `rows.py` writes the change to the rows and the counts.

`erasure.py`, `retraction.py`, `taking_out.py` and `expiry.py` take rows out again.

Throughout, an event *offers* a part and a row *holds* one. An array "by event" has an item for each
event of the batch, and one "by row" an item for each distinct id.
"""
