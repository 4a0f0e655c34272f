from Testing.benchmarks.test_scripts import script


def test_the_thesis_experiment_runs_without_the_file_readers():
    assert "| Start 2 |" in script("classic_thesis.py", "--only", "rigid", "--seeds", "1")
