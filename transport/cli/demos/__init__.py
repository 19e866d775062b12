"""The demos. Each module's `run_demo` runs the real stack with scripted agents."""
