"""Running a check, and deciding which files it protects, by the rules of `ecosystems`."""
