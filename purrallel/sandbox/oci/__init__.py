"""The sandbox of a goal that names an image: a container, run by podman or docker."""
