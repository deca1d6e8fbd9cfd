"""Images as DATA: listing the files and converting them to model inputs."""
