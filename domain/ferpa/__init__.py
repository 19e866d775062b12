"""Ferpa: authentication and role-based authorisation."""
