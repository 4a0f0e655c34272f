"""Print the tables of score.py from one or more of its --json files. A later attempt replaces an earlier one."""

import json
from argparse import ArgumentParser
from pathlib import Path
from statistics import mean, median

from measures import print_table, verdict_counts


def _scores(records):
    return [record["score"] for record in records]


def _worst(records):
    return f"{(min if records[0]['unit'] == 'Dice' else max)(_scores(records)):.3g}"


def _solved(records):
    return "" if records[0]["solved"] is None else f"{sum(record['solved'] for record in records)} of {len(records)}"


def _seconds(records):
    times = [record["seconds"] for record in records if record["seconds"] is not None]
    return f"{median(times):.3g}" if times else ""


FIGURES = {
    "Mean": lambda records: f"{mean(_scores(records)):.3g}",
    "Median": lambda records: f"{median(_scores(records)):.3g}",
    "Worst": _worst,
    "Within tolerance": _solved,
    "Median seconds": _seconds,
}


def _grouped(records, key):
    groups = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups


def _own_row(kind, records):
    row = [kind, verdict_counts(record["verdict"] for record in records)]
    if not (checked := [record for record in records if "least_jacobian" in record]):
        return [*row, "", "", ""]
    least = [record["least_jacobian"] for record in checked]
    folded = f"{sum(not value > 0 for value in least)} of {len(checked)}"
    return [*row, folded, f"{min(least):.2g}", f"{max(record['round_trip_mm'] for record in checked):.2g}"]


def summarise(records):
    """One table for each figure, with a row for each kind. The first record is MultiModalReg's."""
    programs = _grouped(records, "program")
    for title, figure in FIGURES.items():
        rows = []
        for kind, of_kind in _grouped(records, "kind").items():
            each = _grouped(of_kind, "program")
            cells = [figure(each[name]) if name in each else "" for name in programs]
            name = f"{kind}, {of_kind[0]['unit']}" if title in ("Mean", "Median", "Worst") else kind
            rows += [[name, *cells]] if any(cells) else []
        if rows:
            print_table([title, *programs], rows)
    ours = next(iter(programs.values()))
    header = ["MultiModalReg", "Verdicts", "Folded", "Least Jacobian", "Round trip, mm"]
    print_table(header, [_own_row(kind, of_kind) for kind, of_kind in _grouped(ours, "kind").items()])
    print()
    for label, solved in (("Solved", True), ("Missed", False)):
        print(f"{label}: {verdict_counts(each['verdict'] for each in ours if each['solved'] is solved) or 'none'}")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    records = [json.loads(line) for path in parser.parse_args().files for line in path.read_text().splitlines()]
    summarise(list({(record["program"], record["trial"]): record for record in records}.values()))


if __name__ == "__main__":
    main()
