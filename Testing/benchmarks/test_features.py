from Testing.benchmarks.test_scripts import script


def test_features_are_timed_without_the_file_readers():
    told = script("features.py", "--sizes", "tiny", "--parts", "api", "--seed", "0", "--patience", "0")
    assert "Left out, for want of SimpleITK" in told
    assert all(f"| {row} " in told for row in ("register deformable", "invert", "resample cubic", "compound"))
