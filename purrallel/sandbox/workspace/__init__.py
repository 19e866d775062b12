"""Private work trees, and the git repository that they are made from and captured into."""
