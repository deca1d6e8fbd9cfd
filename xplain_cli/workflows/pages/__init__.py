"""What the HTML pages of `report` and `monitor` share: rendering, a base template and a style."""
