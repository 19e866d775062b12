"""What Purrallel costs beside the work that it runs. Each figure is a ratio within one run."""
