"""One converter for each library's trees, each producing a Forest."""
