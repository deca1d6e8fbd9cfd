"""Reading tables of every format into the feature matrix."""
