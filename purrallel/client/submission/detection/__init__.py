"""Detecting what a checkout needs and how it is tested, where the user does not say."""
