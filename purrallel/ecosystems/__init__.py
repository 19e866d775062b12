"""Support for languages and their tools, with one directory for each ecosystem.

The top-level modules are shared by all ecosystems. Start at `ecosystem`.
"""
