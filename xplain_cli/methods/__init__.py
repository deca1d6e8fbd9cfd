"""One package per explanation method, each with the same modules.

options.py     the dataclass of its options
result.py      its Result subclass
compute.py     compute(model, data, options) -> Result
summary.py     summarize_result(result) -> Summary
plot.py        plot_figures(result, plot_data) -> Iterator[tuple[str, Figure]]
plot_data.py   collect_plot_data(result, data) -> PlotData, if no shared collector suffices
exports.py     export_files(result) -> Iterator[File], if it writes files beside its JSON
"""
