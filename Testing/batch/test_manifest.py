import csv
import io
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

import MultiModalRegLib as mmr
from MultiModalRegLib.batch.manifest import folder_name, read_manifest
from MultiModalRegLib.batch.rows import Defaults
from MultiModalRegLib.io import tables


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


def read(folder, text, **settings):
    (folder / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(folder / "m.csv", Defaults(settings))


names = st.text("ab7 é患,;'\"#=_-", min_size=1, max_size=8).map(lambda name: f"x{name}.nrrd")
rows = st.fixed_dictionaries(
    {
        "fixed": names,
        "moving": names,
        "fixed_mask": names | st.just(""),
        "model": st.sampled_from(["", "rigid", "Affine"]),
        "fixed_padding": st.sampled_from(["", "none", "-1024", "0.5"]),
        "notes": st.text('ab ,;\t\n"', max_size=6),
    }
)


@given(st.lists(rows, min_size=1, max_size=4), st.data())
def test_however_a_table_is_saved_it_gives_the_same_jobs(folder, rows, data):
    def any_of(*choices):
        return data.draw(st.sampled_from(choices))

    columns, text = data.draw(st.permutations(list(rows[0]))), io.StringIO()
    delimiter, quoting = any_of(*",;\t"), any_of(csv.QUOTE_ALL, csv.QUOTE_MINIMAL)
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=any_of("\n", "\r\n"))
    spelled = any_of(str, str.upper, lambda name: name.replace("_", " ").title())
    spare, gap, mark = any_of([], ["", ""]), any_of("", " "), any_of(".", ",")
    writer.writerows(any_of([], [["My study, fixed"], []], [[f"sep={delimiter}"]]))
    writer.writerow([*map(spelled, columns), *spare])
    for row in rows:
        cells = row | {"fixed_padding": row["fixed_padding"].replace(".", mark)}
        writer.writerow([*(gap + cells[column] + gap for column in columns), *spare])
        writer.writerows(any_of([], [[]], [[""] * len(columns)]))

    manifest = read(folder, any_of("", "\ufeff") + text.getvalue())
    assert manifest.ignored_columns == ["notes"]
    for found, row in zip(manifest.rows, rows, strict=True):
        assert found.job.inputs == {role: folder / row[role] for role in ("fixed", "moving", "fixed_mask") if row[role]}
        settings = {name: row[name].lower() for name in ("model", "fixed_padding") if row[name]}
        assert found.job.options == mmr.Options(**settings)
    assert len({row.name.casefold() for row in manifest.rows}) == len(rows)


@given(st.sampled_from([b"", b"fixed,moving\n", b"id;fixed;moving;model\n"]), st.text(',;"\n\r\0~/\\.a') | st.text())
def test_any_text_gives_rows_or_an_input_error(folder, header, body):
    try:
        rows = read(folder, header + body.encode()).rows
    except mmr.InputError as error:
        assert "m.csv" in str(error)
    else:
        assert all(bool(row.job) != bool(row.fault) for row in rows)


@given(
    st.lists(st.text(min_size=1) | st.sampled_from(["..", "CON", "nul.x", "summary.csv", "a.", "患" * 99]), unique=True)
)
def test_folder_names_are_distinct_and_stay_inside(ids):
    folders = list(map(folder_name, ids))
    assert len(set(folders)) == len(ids)
    for name in folders:
        assert PureWindowsPath(name).parts == PurePosixPath(name).parts == (name,)
        assert name.split(".")[0].upper() not in ("", "CON", "NUL", "SUMMARY")
        assert name == name.strip(" .")
        assert len(name.encode()) < 230


def test_a_row_keeps_its_neutral_name_when_others_come_and_go(folder):
    alone = read(folder, "fixed,moving\nb/ct.nii.gz,b/pet\n").rows[0]
    assert re.fullmatch("row-[0-9a-f]{8}", alone.name)
    assert read(folder, "fixed,moving\na/ct.nii.gz,a/pet\nb/ct.nii.gz,b/pet\n").rows[1].name == alone.name


def test_a_studys_everyday_columns_are_its_own(folder):
    manifest = read(folder, "fixed,moving,subject,modality,label,models\na,b,s01,CT,tumour,Siemens\n")
    assert manifest.ignored_columns == ["subject", "modality", "label", "models"]


def test_cells_win_over_flags(folder):
    rows = read(folder, "fixed,moving,model\na,b,rigid\na,b,\n", model="affine").rows
    assert [row.job.options.model for row in rows] == ["rigid", "affine"]


def test_paths_from_windows(folder):
    (folder / "scans").mkdir()
    (folder / "scans/ct").touch()
    inputs = read(folder, 'fixed,moving\nscans\\ct,"""scans/ct"""\n').rows[0].job.inputs
    assert set(inputs.values()) == {Path(folder, "scans", "ct")}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,ct,,,", "moving is empty"),
        ("A,ct,pet,,", "Line 2 has the same id"),
        ("b,ct,pet,bent,", "model must be"),
        ('b,ct,pet,,"-1,024"', "thousands"),
        ("b,ct,my,pet,rigid,0", "has 6 cells"),
    ],
)
def test_a_fault_stays_with_its_row(folder, line, cause):
    first, second = read(folder, f"id,fixed,moving,model,fixed_padding\na,ct,pet\n{line}\n").rows
    assert first.job
    assert (second.job, second.line) == (None, 3)
    assert cause in str(second.fault)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "fixed and moving"),
        ("ct,pet\na,b", "fixed and moving"),
        ("fixed,moving\n,\n", "no rows"),
        ("fixed,moving,Fixed\na,b,c", "2 columns named fixed"),
        ("fixed,moving,fixed_msk\na,b,c", "resembles fixed_mask"),
        ("fixed,moving,mask\na,b,c", "fixed_mask and moving_mask"),
        ("fixed,moving,initial transform\na,b,c", "resembles initial"),
        ("fixed,moving,modle\na,b,Affine", "resembles model"),
        ('fixed,moving\na,"b\nc,d\n', "Line 2"),
        ("fixed,moving\né,b".encode("cp1252"), "CSV UTF-8"),
        ("fixed,moving\n" + "a,b\n" * 300, "limit"),
    ],
)
def test_a_fault_of_the_whole_file(folder, monkeypatch, text, cause):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(mmr.InputError, match=f"m.csv.*{cause}"):
        read(folder, text)
