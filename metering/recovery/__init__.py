"""Finding damage in the store, mending it, and copying the store elsewhere."""
