"""Reading the board. Nothing here changes a goal."""
