from voxlearn.cli.terminal import print_table


def test_a_wide_table_is_printed_in_parts_with_its_numbers_whole(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "60")
    print_table([{"case": "ann", **{f"measurement_{n}": 1_000_000 + n for n in range(9)}}])
    printed = capsys.readouterr().out
    assert all(f"1,000,00{n}" in printed for n in range(9))
    assert printed.count("ann") == 3
