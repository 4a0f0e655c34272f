"""A pytest plug-in for CI: a skip fails, unless the test is marked ``gpu``."""

import pytest


def _failed(report):
    report.outcome = "failed"
    report.longrepr = f"Only GPU tests may skip in CI. {report.longrepr[-1]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and not item.get_closest_marker("gpu"):
        _failed(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        _failed(report)
    return report
