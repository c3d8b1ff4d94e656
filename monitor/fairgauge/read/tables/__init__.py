"""Files, folders and data frames as raw column batches."""
