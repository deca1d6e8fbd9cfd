"""Anchors (Ribeiro et al. 2018): a short rule for each row, under which its decision holds."""
