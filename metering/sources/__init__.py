"""One package per source. Each turns what it reads into a `facts.Batch`."""
