"""Reading and writing the user's repository, and the mirrors of remotes."""
