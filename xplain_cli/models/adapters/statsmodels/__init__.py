"""The fitted results of statsmodels' regression models."""

SUPPORTED_MODELS = (
    *("OLS", "WLS", "GLS", "RLM", "QuantReg", "GLM", "Logit", "Probit", "MNLogit", "Poisson"),
    *("NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson"),
)
"""The classes whose prediction for a row is a function of that row's linear predictors."""
