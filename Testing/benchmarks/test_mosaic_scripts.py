from Testing.benchmarks.test_scripts import script


def test_the_study_and_the_scaling_run_without_the_file_readers():
    assert "1/1" in script("mosaic_study.py", "--only", "mosaic-chain").splitlines()[-1]
    assert "good" in script("mosaic_scaling.py", "--views", "3", "--repeats", "1").splitlines()[-1]
