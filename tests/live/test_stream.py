import io
import json
import signal
import subprocess
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tomli_w

import dcm
from dcm.live.local_consortium import find_free_endpoints
from dcm.network.channel import MessageChannel
from dcm.znn.streams.codec import StreamCodec
from tests.live.commands import ForkedNodes, build_command, wait_until
from tests.live.stream_scenario import PERIOD, create_sample, create_scenario

HEADER = "t,P_1_1,P_1_2,P_2_1,P_2_2,Q_1,Q_2\n"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def format_row(index):
    t, P, Q = create_sample(index).values()
    return ",".join(map(repr, [t, *P[0], *P[1], *Q])) + "\n"


def compute_recorded_solutions(directory, round_count, group_count=1):
    """The oracle: the same rows as a samples file, which needs one more, in the simulator."""
    path = directory / "recorded.csv"
    path.write_text(HEADER + "".join(map(format_row, range(round_count + 1))))
    settings = create_scenario(group_count, signature="none", equation={"samples": str(path)})
    del settings["stream"], settings["period"]
    return dcm.run(settings).solution[-round_count:]


def check_directory(path, status, round_count):
    summary = json.loads((path / "summary.json").read_text())
    assert (summary["status"], summary["rounds"], summary["silenced"]) == (status, round_count, [])
    assert dcm.audit(path).finding is None
    assert not pd.read_csv(path / "nodes.csv")["marks"].any()


@pytest.mark.parametrize("ending", ["EOF", "SIGINT", "closed output"])
def test_a_program_that_waits_for_each_result_gets_the_recorded_solutions(ending, tmp_path):
    (tmp_path / "stream.toml").write_text(tomli_w.dumps(create_scenario()))
    command = build_command("up", "stream.toml", "--input=-", "--out=run", "--tick=20")
    results = []
    with subprocess.Popen(command, cwd=tmp_path, **PIPES) as process:
        for index in range(8):
            print(
                {0: HEADER, 4: "a malformed row\n" + format_row(3)}.get(index, ""), end="", file=process.stdin
            )
            print(format_row(index), end="", file=process.stdin, flush=True)
            results.append(json.loads(process.stdout.readline()))
        if ending == "closed output":
            process.stdout.close()
            print(format_row(8), end="", file=process.stdin, flush=True)
        elif ending == "SIGINT":
            process.send_signal(signal.SIGINT)
        else:
            process.stdin.close()
        messages = process.stderr.read()
        assert process.wait() == 0, messages
        assert ending == "closed output" or process.stdout.read() == ""
    assert messages.count("skipped") == 2
    assert [(result["round"], result["t"]) for result in results] == [(k, k * PERIOD) for k in range(8)]
    solutions = [result["solution"] for result in results]
    np.testing.assert_allclose(solutions, compute_recorded_solutions(tmp_path, 8), rtol=0, atol=1e-10)
    check_directory(tmp_path / "run", "complete", 10 if ending == "closed output" else 9)


def test_a_killed_source_repeats_its_signed_sample_and_the_api_continues(anvil, tmp_path):
    key, aggregators = tmp_path / "sensor.key", ["a1", "a2"]
    roster = dcm.init_consortium(
        create_scenario(2),
        tmp_path / "consortium",
        endpoints=find_free_endpoints(aggregators),
        public_keys={"s1": dcm.make_key(key)},
        tick=2,
    )
    dcm.deploy_consortium(roster, anvil.url)
    with pytest.raises(dcm.InputError, match="dcm feed"):
        dcm.node(roster, key, rpc=anvil.url)
    with pytest.raises(dcm.InputError, match="not that of the source"):
        dcm.open_stream(roster, roster.parent / "keys/w1.1.key")

    with closing(ForkedNodes(DCM_RPC=anvil.url)) as nodes:
        for path in (roster.parent / "keys").iterdir():
            nodes.start_process(path.stem, roster, path, *["--out", tmp_path / "run"] * (path.stem == "a1"))
        with subprocess.Popen(build_command("feed", roster, "--key", key), **PIPES) as source:
            print(HEADER, *map(format_row, range(3)), sep="", end="", file=source.stdin, flush=True)
            solutions = [json.loads(source.stdout.readline())["solution"] for _ in range(3)]
            nodes.send_signal("a2", signal.SIGSTOP)  # without a quorum, round 3 stays open
            [journal_path] = (roster.parent / "keys/a1.key.state").glob("*/journal.bin")
            journal_size = journal_path.stat().st_size
            print(format_row(3), end="", file=source.stdin, flush=True)
            wait_until(lambda: journal_path.stat().st_size > journal_size)  # a1 has reported the sample
            source.kill()
        nodes.kill_process("a2")  # it loses the sample, so it would accept another
        nodes.start_process("a2", roster, roster.parent / "keys/a2.key")

        (tmp_path / "wrong.csv").write_text("time,value\n0,1\n")
        with pytest.raises(dcm.InputError, match=r"wrong\.csv"):  # it does not end the run
            dcm.feed(roster, key, tmp_path / "wrong.csv", lambda result: None)
        altered_rows = HEADER + "".join(map(format_row, range(5))).replace(format_row(3)[-8:], "9\n")

        def store_result(result):
            solutions.append(result.solution)
            if result.round == 4:
                raise TimeoutError

        with pytest.raises(TimeoutError):
            dcm.feed(roster, key, io.BytesIO(altered_rows.encode()), store_result)
        with dcm.open_stream(roster, key, rpc=anvil.url) as stream:
            assert stream.resumed_result.round == 4
            for changes in ({"t": 4.1 * PERIOD}, {"P": np.zeros((2, 2))}, {"Q": [1, 2, 3]}):
                with pytest.raises(dcm.InputError):
                    stream.submit_sample(**create_sample(5) | changes)
            solutions += [stream.submit_sample(**create_sample(index)).solution for index in range(5, 9)]
        assert nodes.wait_for_exit("a1") == 0

    np.testing.assert_allclose(solutions, compute_recorded_solutions(tmp_path, 9, 2), rtol=0, atol=1e-10)
    check_directory(tmp_path / "run", "complete", 10)
    with pytest.raises(dcm.InputError, match="has ended"):
        dcm.open_stream(roster, key)


@contextmanager
def run_one_group(scenario, anvil, directory):
    """Yield `dcm.open_stream`, bound to the roster and the source's key, and the running nodes."""
    roster = dcm.init_consortium(scenario, directory / "consortium", endpoints=find_free_endpoints(["a1"]))
    dcm.deploy_consortium(roster, anvil.url)
    keys = roster.parent / "keys"
    with closing(ForkedNodes(DCM_RPC=anvil.url)) as nodes:
        for name in ("a1", "w1.1"):
            nodes.start_process(name, roster, keys / f"{name}.key")
        yield partial(dcm.open_stream, roster, keys / "s1.key"), nodes


def test_a_source_without_its_journal_rejects_the_result_of_another_sample(anvil, tmp_path):
    with run_one_group(create_scenario(), anvil, tmp_path) as (open_stream, nodes):
        stream = open_stream()
        expected = stream.submit_sample(**create_sample(0))
        stream.close(end_run=False)

        with pytest.raises(dcm.InputError, match="was lost"), open_stream(state=tmp_path / "empty") as stream:
            stream.submit_sample(**create_sample(0) | {"Q": [5, 5]})

        with open_stream() as stream:
            assert stream.resumed_result.digest == expected.digest
            assert stream.submit_sample(**create_sample(1)).round == 1
        assert nodes.wait_for_exit("a1") == 0


def test_a_sample_after_the_nodes_have_timed_out_and_exited_raises(anvil, tmp_path):
    with run_one_group(create_scenario(timeout=3), anvil, tmp_path) as (open_stream, nodes):
        stream = open_stream()
        stream.submit_sample(**create_sample(0))
        nodes.wait_for_exit("a1")
        with pytest.raises(dcm.StreamEnded, match="timeout"), stream:
            stream.submit_sample(**create_sample(1))


def test_an_equivocating_source_stops_the_run(tmp_path, monkeypatch):
    send_message = MessageChannel.send

    def send_two_samples(channel, recipients, message):
        """A relayed sample can overtake the other one, so this is repeated in every round from 2 on."""
        send_message(channel, ["a1"], message)
        if message.round >= 2:
            message = message._replace(payload=message.payload[:-8] + np.float64(7).tobytes())
        send_message(channel, ["a2"], message)

    monkeypatch.setattr(MessageChannel, "send", send_two_samples)
    monkeypatch.setattr(StreamCodec, "has_sample", lambda *_: True)  # a record may have either sample
    rows, results = map(create_sample, range(1000)), []
    with pytest.raises(dcm.Stopped, match="source equivocation"):
        dcm.up(create_scenario(2), tmp_path / "run", input=rows, on_result=results.append, tick=20)
    assert len(results) >= 2
    check_directory(tmp_path / "run", "stopped", len(results) + 1)


def test_a_silent_source_stops_the_run_after_the_timeout(tmp_path):
    def submit_two_samples(stream):
        for index in range(2):
            stream.submit_sample(**create_sample(index))
        wait_until(lambda: 3 in round_counts)
        with pytest.raises(dcm.StreamEnded, match="round 2: timeout"):
            stream.submit_sample(**create_sample(2))

    round_counts = []
    with pytest.raises(dcm.Stopped, match="timeout"):
        dcm.up(
            create_scenario(timeout=2),
            tmp_path / "run",
            input=submit_two_samples,
            progress=lambda completed, total: round_counts.append(completed),
        )
    check_directory(tmp_path / "run", "stopped", 3)


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (create_scenario(), {}, "pass --input FILE"),
        (create_scenario(), {"input": "missing.csv"}, "missing.csv"),
        (create_scenario(), {"input": io.BytesIO(), "overflow": "newest"}, "unknown overflow"),
        (create_scenario(), {"input": []}, "no usable row"),
        ("paper", {"input": io.BytesIO()}, "takes no --input"),
    ],
)
def test_an_invalid_input_is_rejected_before_deployment(scenario, options, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        dcm.up(scenario, tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())
