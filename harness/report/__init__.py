"""What runs found: resolve rates, costs, and whether a difference is more than noise."""

from agentttc.harness.report.build import Report, build_report
from agentttc.harness.report.page import save_page
from agentttc.harness.report.terminal import print_report

__all__ = ["Report", "build_report", "print_report", "save_page"]
