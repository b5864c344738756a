"""Recovery from damage, failed operations, kills, races and a bad clock or network."""
