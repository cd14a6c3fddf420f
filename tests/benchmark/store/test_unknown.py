"""Readers keep what they do not know, and set aside what they cannot read."""

import json
import shutil

import pandas as pd
import pytest

import benchmark
from benchmark.errors import InputError
from benchmark.store import scores as score_file
from benchmark.store.folder import RunFolder
from benchmark.store.journal import read_journal, repaired_journal
from benchmark.store.scores import Score
from benchmark.store.study_folder import StudyFolder
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format1"
RUN = ("run", "--dataset=diabetes", "--preset=smoke", "--workers=1")


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def journal_in(folder, method):
    return folder / "journals" / "diabetes" / method / "0.jsonl"


def test_unknown_keys_of_a_journal_stay_and_cost_no_trial(tmp_path, cli, no_report):
    assert cli(*RUN, "--method=bpd", "--out", tmp_path).status == 0
    (tmp_path / "scores.csv").unlink()
    journal = journal_in(tmp_path, "bpd")
    journal.write_text(kept := journal.read_text().replace('{"order"', '{"later": [1], "order"'))
    result = cli(*RUN, "--method=bpd", "--out", tmp_path)
    assert (result.status, result.err) == (0, "")
    assert journal.read_text().startswith(kept)
    assert [entry.order for entry in read_journal(journal)] == list(range(8))


@pytest.mark.parametrize("damage", [b"\x00\xff", b'{"order": "first"}', b"[]"])
def test_a_damaged_line_is_set_aside_and_the_later_ones_count(copy_of, damage, capsys):
    journal = journal_in(copy_of("finished"), "bpd")
    whole, (first, _, *rest) = read_journal(journal), journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(damaged := b"".join([first, damage + b"\n", *rest]))
    assert len(repaired_journal(journal)) == len(whole) - 1
    assert journal.read_bytes() == b"".join([first, *rest])
    assert journal.with_name("0.jsonl.aside-1").read_bytes() == damaged
    assert "1 line that cannot be read. It is kept as 0.jsonl.aside-1" in capsys.readouterr().err


def test_only_an_unfinished_last_line_goes_without_a_word(copy_of, capsys):
    journal = journal_in(copy_of("finished"), "bpd")
    whole = journal.read_bytes()
    for end in (whole + b'{"order": 8, "i', whole.rstrip(), whole + b"\n"):
        journal.write_bytes(end)
        assert len(repaired_journal(journal)) == 8
        assert journal.read_bytes() == whole
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_unknown_keys_sizes_and_columns_outlive_a_further_method(tmp_path, cli):
    folder = tmp_path / "run"
    cli(*RUN, "--method", "bpd", "dun", "--out", folder)
    places = [
        lambda run: run,
        lambda run: run["datasets"]["diabetes"],
        lambda run: run["datasets"]["diabetes"]["sizes"],
        lambda run: run["datasets"]["diabetes"]["sizes"]["brackets"][0],
        lambda run: run["methods"]["dun"]["ranges"]["depth"],
    ]
    edit(folder / "run.json", lambda run: [place(run).update(later=i) for i, place in enumerate(places)])
    table = pd.read_csv(folder / "scores.csv", dtype=str)
    table.assign(note=["=1+1", "007"]).to_csv(folder / "scores.csv", index=False)

    assert cli(*RUN, "--method", "dun", "dropout", "--out", folder).status == 0
    run = json.loads((folder / "run.json").read_text())
    assert [place(run)["later"] for place in places] == list(range(5))
    after = pd.read_csv(folder / "scores.csv", dtype=str, keep_default_na=False)
    assert dict(zip(after["method"], after["note"], strict=True)) == {
        "bpd": "=1+1",
        "dropout": "",
        "dun": "007",
    }
    assert [name for name in after if name in {*table, "note"}] == [*table, "note"]


def test_a_users_note_on_a_failed_cell_stays_when_the_cell_succeeds(tmp_path):
    folder = RunFolder(tmp_path)
    folder.add_scores([Score("d", 0, "m", "failed")])
    score_file.write_scores(tmp_path / "scores.csv", folder.scores().assign(note="try again"))
    folder.add_scores([Score("d", 0, "m", "ok")])
    assert folder.scores()[["status", "note"]].to_numpy().tolist() == [["ok", "try again"]]


def test_a_new_metric_is_empty_in_an_old_file(monkeypatch):
    monkeypatch.setitem(score_file._TYPES, "pinball", float)
    scores = RunFolder(FIXTURES / "finished").scores()
    assert scores["pinball"].isna().all()
    assert scores["ll"].notna().all()


def test_a_size_that_an_old_run_lacks_is_its_default(copy_of):
    folder = copy_of("half-finished-protocol2")
    edit(folder / "run.json", lambda run: run["datasets"]["diabetes"]["sizes"].pop("draws"))
    assert RunFolder(folder).manifest().datasets["diabetes"].sizes.draws == 100


def test_a_later_format_or_protocol_is_refused_by_name(copy_of, cli, refused):
    folder, model = copy_of("finished"), copy_of("model")
    edit(folder / "run.json", lambda run: run.update(protocol=99))
    assert "has protocol 99, which this depthbench lacks" in refused(*RUN, "--method=dun", "--out", folder)
    assert "protocol 99" in cli("status", folder).out
    edit(folder / "run.json", lambda run: run.update(format=2, datasets=None))
    assert "has format 2, newer than 1" in refused("status", folder)
    edit(model / "model.json", lambda index: index.update(protocol=99))
    with pytest.raises(InputError, match="has protocol 99, which this depthbench lacks"):
        benchmark.load(model)


def test_a_model_is_saved_again_with_its_unknown_keys(copy_of, tmp_path):
    index = copy_of("model") / "model.json"
    edit(index, lambda saved: [part.update(later=1) for part in (saved, saved["sizes"], saved["encoder"])])
    benchmark.load(index.parent).save(tmp_path / "again")
    assert (tmp_path / "again" / "model.json").read_bytes() == index.read_bytes()


def test_a_study_keeps_unknown_keys_and_sets_a_damaged_piece_aside(copy_of, capsys):
    folder = StudyFolder(copy_of("study"))
    wanted = folder.manifest()
    edit(folder.path / "study.json", lambda study: [part.update(later=1) for part in (study, study["sizes"])])
    piece = folder.path / "pieces" / f"{wanted.pieces[0]}.json"
    tables = folder.piece(piece.stem)
    piece.write_text("{")
    with folder.open_for(wanted):
        folder.add_piece(piece.stem, tables)
    study = json.loads((folder.path / "study.json").read_text())
    assert (study["later"], study["sizes"]["later"]) == (1, 1)
    assert piece.with_name(f"{piece.name}.aside-1").read_text() == "{"
    assert "cannot be read" in capsys.readouterr().err
