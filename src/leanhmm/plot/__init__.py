"""Pictures. Each function draws on the matplotlib axes given, or on new ones, and returns them."""

from leanhmm.plot.models import error_curve, parameters, transitions
from leanhmm.plot.signals import dwell_times, histogram, residuals, trace

__all__ = ["dwell_times", "error_curve", "histogram", "parameters", "residuals", "trace", "transitions"]
