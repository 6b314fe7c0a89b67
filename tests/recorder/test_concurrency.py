import asyncio
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import misstep
from misstep.recorder import Recorder


def owners(spans):
    """For each tool call, its input and that of its parent."""
    by_id = {span["span_id"]: span["attrs"] for span in spans}
    return [
        (span["attrs"]["gen_ai.tool.call.result"], by_id[span["parent_id"]]["input.value"])
        for span in spans
        if span["name"].startswith("execute_tool")
    ]


def run_script(script, folder):
    start = f"from misstep.recorder import Recorder\nrecorder = Recorder({str(folder)!r}, content=True)\n"
    command = [sys.executable, "-c", start + script]
    return subprocess.run(command, cwd=misstep.__path__[0] + "/..", capture_output=True, text=True, check=True)


def test_steps_in_threads_belong_to_the_run_that_handed_them_over(folder, written):
    recorder, together = Recorder(folder, content=True), threading.Barrier(4)
    echo = recorder.tool(lambda text: text)

    @recorder.run
    def agent(request):
        together.wait()
        list(tools.map(echo, [request] * 3))
        thread = threading.Thread(target=echo, args=[request])
        thread.start()
        thread.join()

    with ThreadPoolExecutor(2) as tools, ThreadPoolExecutor(4) as agents:
        list(agents.map(agent, "abcd"))
        assert sorted(owners(written())) == [(name, name) for name in "abcd" for _ in range(4)]
        tools.submit(echo, "outside any run").result()
    assert written()[-1]["parent_id"] is None


def test_interleaved_tasks_keep_their_own_steps(folder, written):
    recorder = Recorder(folder, content=True)

    @recorder.tool
    async def echo(text):
        await asyncio.sleep(0)
        return text

    @recorder.run
    async def agent(request):
        await asyncio.gather(echo(request), echo(request), asyncio.to_thread(recorder.tool(str.lower), request))

    async def main():
        await asyncio.gather(*map(agent, "abc"))

    asyncio.run(main())
    assert sorted(owners(written())) == [(name, name) for name in "abc" for _ in range(3)]


def test_a_cancelled_step_failed_and_a_run_after_its_parents_end_stands_alone(folder, written):
    recorder = Recorder(folder)

    async def main():
        async with recorder.run("first"):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(recorder.tool(asyncio.sleep)(60), 0.01)
            later = asyncio.create_task(recorder.run("second")(asyncio.sleep)(0))
        await later

    asyncio.run(main())
    tool, first, second = written()
    assert tool["attrs"]["error.type"] == "CancelledError"
    assert first["trace_id"] != second["trace_id"]


def test_streaming_runs_that_take_turns_stay_apart(folder, written):
    recorder = Recorder(folder, content=True)
    echo = recorder.tool(lambda text: text)

    @recorder.run
    def stream(request):
        yield echo((yield echo(request)))

    @recorder.run
    async def async_stream(request):
        yield echo(request)
        yield echo(request)

    async def main():
        c, d = async_stream("c"), async_stream("d")
        assert [await anext(c), await anext(d), *[item async for item in c]] == ["c", "d", "c"]
        await d.aclose()

    a, b = stream("a"), stream("b")
    assert [next(a), next(b), a.send("a"), *a] == ["a", "b", "a"]
    b.close()
    asyncio.run(main())
    assert owners(written()) == [(name, name) for name in "abacdc"]
    assert [span["status"] for span in written() if span["parent_id"] is None] == ["ok"] * 4


def test_a_seed_neither_repeats_ids_nor_is_disturbed(folder, written):
    recorder, draws = Recorder(folder), set()
    for runs in (0, 1, 1):
        random.seed(0)
        for _ in range(runs):
            with recorder.run():
                pass
        draws.add(random.random())
    assert len(draws) == 1
    assert len({span["trace_id"] for span in written()}) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_several_processes_write_at_once(folder, written):
    script = """
import os
with recorder.run(): pass
children = [os.fork(), os.fork()]
for _ in range(20):
    with recorder.run(input="x" * 20_000): pass
for child in filter(None, children[1:] if not children[0] else children if children[1] else []): os.waitpid(child, 0)
"""
    run_script(script, folder)
    assert len({span["trace_id"] for span in written()}) == len(written()) == 81
    assert len(list(folder.iterdir())) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_loses_spans_and_nothing_else(folder, written):
    script = """
import resource
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (3_500, most))
for _ in range(10):
    with recorder.run(input="x" * 700): pass
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
with recorder.run("afterwards"): pass
print(recorder.exporter.lost)
"""
    process = run_script(script, folder)
    assert int(process.stdout) == 11 - len(written()) > 0
    assert written()[-1]["name"] == "invoke_agent afterwards"
    assert process.stderr.count("cannot record") == 1


def test_a_folder_that_cannot_be_made_does_not_stop_the_agent(folder, caplog):
    folder.write_text("a file")
    recorder = Recorder(folder)
    assert recorder.tool(abs)(-1) == 1
    assert recorder.exporter.lost == 1
    assert str(folder) in caplog.text
