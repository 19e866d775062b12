"""The tool `create_artifact`: one text under one id, written once."""

import os
import tempfile

from purrallel.activities.promoter.effects.effect_request import EffectRequest, Result
from purrallel.models.results.effects import CreateArtifact, ExecutionReport


def create_artifact(request: EffectRequest, proposal: CreateArtifact) -> Result:
    path, data = request.outputs / proposal.id, proposal.text.encode()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            if path.read_bytes() != data:
                return Result(
                    ExecutionReport.REFUSED, f"{proposal.id} has been written, with another text."
                )
    return Result(ExecutionReport.DONE, str(path))
