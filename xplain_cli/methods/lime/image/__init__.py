"""LIME on the superpixels of images."""
