"""The usual reading at each time of the day and week, learned on the board."""
