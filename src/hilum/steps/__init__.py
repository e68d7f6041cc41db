"""Each step gets its inputs from the store, calls the library and publishes a result."""
