"""The one reader: any source becomes a raw column batch, and that a typed one."""
