"""A configuration with its policies and store, as every command and the service use it."""
