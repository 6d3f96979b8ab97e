import threading

from dcm.cli import progress


def test_the_estimate_follows_the_rate_of_the_current_phase():
    clock = [100.0]
    estimator = progress.ProgressEstimator("audit", lambda: clock[0])

    def describe_after(seconds, completed, total):
        clock[0] += seconds
        estimator.record_progress(completed, total)
        return estimator.describe_progress()

    assert describe_after(7, 1, 5001) == "audit: 7 s elapsed, 1 of 5,001"
    assert describe_after(10, 1001, 5001) == "audit: 17 s elapsed, 1,001 of 5,001, about 40 s left"
    assert describe_after(1, 2000, 38_000).endswith("2,000 of 38,000")
    assert describe_after(10, 2010, 38_000).endswith("about 10.0 h left")
    assert describe_after(1, 0, 38_000).endswith("0 of 38,000")
    assert describe_after(60, 2000, 38_000).endswith("about 18 min left")


def test_a_line_is_printed_without_a_terminal(monkeypatch):
    is_printed = threading.Event()
    monkeypatch.setattr(progress, "FIRST_LINE_DELAY", 0.01)
    monkeypatch.setattr(progress, "print_error", lambda line: "3 of 9" in line and is_printed.set())
    with progress.show_progress("audit") as record_progress:
        record_progress(3, 9)
        assert is_printed.wait(60)
