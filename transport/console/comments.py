"""Merges a reviewer's general comment and line comments into one text."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, ValidationError

from purrallel.models.errors import BadInput
from purrallel.support.model import Model
from purrallel.support.text import format_first_error, to_one_line


class LineComment(Model):
    path: Annotated[str, Field(max_length=4096)]
    line: Annotated[int, Field(ge=1, le=10**9)]
    removed: bool = False
    """Whether the change removes the line, which is then numbered as on the base."""
    code: str
    text: str

    def __str__(self) -> str:
        line_label = "removed line" if self.removed else "line"
        location = f"{to_one_line(self.path, 500)}, {line_label} {self.line}:"
        quoted = [f"> {to_one_line(self.code, 300)}"] if self.code.strip() else []
        return "\n".join([location, *quoted, self.text.strip()])


def merge_comments(general: str, lines: Iterable[str]) -> str:
    """`lines` has a `LineComment` as JSON for each line that was commented on."""
    try:
        comments = [LineComment.model_validate_json(comment) for comment in lines]
    except ValidationError as error:
        raise BadInput(f"A line's comment cannot be read ({format_first_error(error)}).") from None
    comments.sort(key=lambda comment: (comment.path, comment.line))
    parts = [general.strip(), *(str(comment) for comment in comments if comment.text.strip())]
    return "\n\n".join(filter(None, parts))
