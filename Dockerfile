# One image for the board, Purrlink and every worker. To give workers an agent or a toolchain,
# build another on top of it: they offer what is on their PATH.
FROM python:3.14-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/*

# The environment stays off PATH, so that a sandbox's `python` is a plain one.
ENV PURRALLEL_HOME=/var/lib/purrallel PURRALLEL_CACHE=/opt/purrallel/cache
RUN --mount=target=/source \
    python -m venv /opt/purrallel \
    && /opt/purrallel/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && /opt/purrallel/bin/python -P -m purrallel.workers provision \
    && rm -rf "$PURRALLEL_CACHE/downloads" \
    && ln -s /opt/purrallel/bin/purrallel /usr/local/bin/

RUN useradd --uid 1000 --create-home purrallel \
    && install -d -o purrallel -m 700 "$PURRALLEL_HOME" /store
USER purrallel
WORKDIR /home/purrallel
ENTRYPOINT ["purrallel"]
