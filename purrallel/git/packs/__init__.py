"""Storing a base as git packs, with its submodules and LFS files."""
