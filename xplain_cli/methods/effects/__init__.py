"""Feature effects: partial dependence, ICE and ALE, for single features and pairs."""
