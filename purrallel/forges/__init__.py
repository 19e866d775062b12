"""GitHub, GitLab and Gitea behind one interface. Start at `forge`, and then `hosts`."""
