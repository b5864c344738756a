"""What the money bought: waste, capacity, efficiency, budgets and alerts."""
