"""The feature engineering that the `ratios` workload's pickle refers to. Pass it to `--code`."""


def add_credit_ratios(frame):
    """Append the loan-to-value ratio and the monthly payment's share of the income."""
    monthly_payment = frame["Amount"] / frame["Time"]
    return frame.assign(
        loan_to_value=frame["Amount"] / frame["Price"], burden=monthly_payment / frame["Income"]
    )
