import logging
import operator
import time

import dask
import numpy as np
import pytest
from distributed import Client

from formpen.errors import DataError, FormpenError
from formpen.shards.on_dask import DaskShards
from formpen.text.progress import showing_progress

PIECES = 20


@pytest.fixture(scope="module")
def cluster():
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, set_as_default=False, **local) as client:
        yield client


@pytest.fixture(params=["synchronous", "threads", "cluster"])
def scheduler(request):
    chosen = request.getfixturevalue("cluster") if request.param == "cluster" else request.param
    with dask.config.set(scheduler=chosen):
        yield


def ranges():
    """Piece i has the numbers below i."""
    pieces = [dask.delayed(np.arange)(i) for i in range(PIECES)]
    return DaskShards(pieces, [f"piece {i}" for i in range(PIECES)])


def refuse_long(piece):
    if len(piece) > 12:
        raise DataError("too long.")
    return piece


def is_emptied(client):
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(client.has_what().values())


def test_answers_come_in_the_order_of_the_data(scheduler):
    shards = ranges().map(operator.add, own=range(PIECES))
    expected = [np.arange(i) + i for i in range(PIECES)]
    assert shards.each(np.sum) == [piece.sum() for piece in expected]
    assert shards.total(np.sum, then=operator.neg) == -np.concatenate(expected).sum()
    assert shards.total(list, merge=lambda lists: np.concatenate(lists)).tolist() == list(
        np.concatenate(expected)
    )
    assert shards.paired(ranges()).each(lambda pair: set(pair[0] - pair[1]))[7] == {7}


def test_regrouping_gathers_each_group_from_all_pieces(scheduler):
    groups = ranges().regrouped(3, lambda piece, j, n: piece[piece % n == j], np.concatenate, 3)
    everything = np.concatenate([np.arange(i) for i in range(PIECES)])
    assert groups.each(list) == [list(everything[everything % 3 == j]) for j in range(3)]


def test_arguments_and_pieces_that_look_like_tasks_stay_as_they_are(scheduler):
    shards = ranges().map(
        lambda _, own, shared: (len, own, shared), (len, "a"), own=[(abs, -1)] * 20
    )
    with shards.kept():
        assert shards.each(tuple)[0] == (len, (abs, -1), (len, "a"))


def test_kept_pieces_are_made_once_and_only_when_needed():
    made = []
    shards = ranges().map(lambda piece: made.append(1) or piece)
    longer = shards.map(np.append, 1)
    with shards.kept():
        assert not made
        with shards.kept():
            assert shards.total(len) == 190
        assert longer.total(len) == 210
        assert len(made) == PIECES
    assert longer.total(len) == 210
    assert len(made) == 2 * PIECES


def test_a_mistake_names_the_first_piece_and_is_not_logged(scheduler, caplog):
    shards = ranges().map(refuse_long)
    with shards.kept(), pytest.raises(DataError, match=r"^in piece 13: too long\.$"):
        shards.map(np.abs).total(len, then=str)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_traceback_does_not_keep_the_workers_memory(cluster):
    shards = ranges().map(np.abs)

    def fail():
        with shards.kept():
            assert shards.total(len) == 190
            assert any(cluster.has_what().values())
            shards.total(lambda piece: 1 // len(piece))

    with dask.config.set(scheduler=cluster), pytest.raises(ZeroDivisionError) as raised:
        fail()
    assert is_emptied(cluster)
    assert raised.tb


def test_workers_know_the_size_of_what_they_keep(cluster):
    shards = ranges().map(lambda _: np.zeros(100_000))
    with dask.config.set(scheduler=cluster), shards.kept():
        shards.total(len)
        assert cluster.nbytes()["shard"] == pytest.approx(PIECES * 800_000, rel=0.01)


def test_only_a_reading_of_the_partitions_shows_progress(scheduler, capsys):
    shards = ranges().map(np.abs)
    with showing_progress(True), shards.kept():
        shards.total(len)
        assert "Reading partitions" in capsys.readouterr().err
        shards.total(len)
        assert not capsys.readouterr().err


def test_rounds_are_logged_with_their_bytes(caplog):
    with caplog.at_level(logging.DEBUG, "formpen.rounds"):
        ranges().total(lambda _, theta: theta[:100], np.zeros(1000))
    ((_, sent, received),) = [record.args for record in caplog.records]
    assert 8000 < sent < 10_000
    assert 800 < received < 1200


def test_all_rows_are_refused_with_the_reason():
    with pytest.raises(FormpenError, match="a Cox model needs all the rows in one process"):
        ranges().whole("a Cox model")
