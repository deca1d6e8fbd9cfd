"""`report` for models of images or text, which has its own steps, findings and page."""
