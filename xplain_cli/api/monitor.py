"""The runner of `monitor`."""

from dataclasses import replace

from xplain_cli.api.context import RunContext, to_recordable
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.results.result import Result
from xplain_cli.workflows.monitor.compute import monitor_periods
from xplain_cli.workflows.monitor.options import MonitorOptions


def run_monitor(context: RunContext, options: MonitorOptions) -> Result:
    """Measure the periods of DATA against --background, and add them to --history."""
    common = context.request.common
    if common.background is None:
        raise OptionError(
            "monitor needs --background FILE: the reference rows, such as a holdout set or the "
            "training data."
        )
    context.record_options(options)
    loaded = context.load_model()
    # A period's labels often arrive later, while the reference's are needed for estimates. A change
    # of case is a fault that the model sees in production, so reading must not correct it.
    context.tables = replace(context.tables, requires_data_target=False, keeps_case=True)
    model, data = context.prepare_inputs(loaded)
    if common.target is not None and data.rows.target is None and data.background.target is None:
        raise InputError(f"--target: neither DATA nor --background has a column {common.target!r}.")
    run_options = {key: to_recordable(value) for key, value in context.options.items()}
    return context.finish_result(monitor_periods(model, data, options, run_options, context.sha256))
