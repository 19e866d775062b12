"""A scripted model provider on loopback, which supports each agent's wire format.

Enter `Provider([Shell("touch done"), TextReply("Done.")])`, point an agent at its `url`, and then
inspect its `requests`.
"""

from tests.support.provider.script import ErrorReply, Shell, TextReply, Tool, Usage
from tests.support.provider.server import Provider, Request
from tests.support.provider.sized_usage import SizedUsage

__all__ = ["ErrorReply", "Provider", "Request", "Shell", "SizedUsage", "TextReply", "Tool", "Usage"]
