"""What a server makes of the files in --model-dir, and of changes to them."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import raw
from front_ends import FRONT_ENDS, Own, RefusedError, save_scaling
from harness import wait_until

import tilewire as tw

ONES = np.ones((1, 4), np.float32)


def factor_of(server, name, version=None):
    with tw.Client(server.address, retries=0) as client:
        return client.model(name, version).run({"x": ONES})["y"][0, 0]


def listed(server):
    with tw.Client(server.address) as client:
        return {(model.name, model.version): model for model in client.models()}


def states(server):
    return {key: model.state for key, model in listed(server).items()}


def test_files_and_versions_are_served_and_the_highest_answers_by_default(serve, folder):
    save_scaling(folder / "plain.tw", 7)
    for version in (2, 10):
        save_scaling(folder / f"versioned/{version}/model.tw", version)
    save_scaling(folder / "versioned/011/model.tw", 11)
    save_scaling(folder / ".hidden.tw", 1)
    (folder / "README.md").write_text("No model.")
    server = serve()
    assert states(server) == dict.fromkeys(
        [("plain", 1), ("versioned", 2), ("versioned", 10)], "ready"
    )
    assert "leading zeros" in server.log()
    assert [factor_of(server, "versioned", version) for version in (None, 2)] == [10, 2]
    plain = listed(server)["plain", 1]
    assert plain.inputs == {"x": ("float32", ("batch", 4))}
    assert plain.outputs == {"y": ("float32", (None, 4))}
    with pytest.raises(tw.Error, match="no version 3, only 2, 10"):
        factor_of(server, "versioned", 3)


def test_a_repeated_call_follows_each_new_versions_outputs(serve, folder):
    versions = [
        lambda x: {"y": x + x},
        lambda x: {"y": (x + x).reshape(4, 1)},
        lambda x: {"z": x + x},
        lambda x: {"y": x + x, "a": x * 3},
        lambda x: {"y": x + x, "z": x * 3},
    ]
    server = serve()
    with tw.Client(server.address) as client:
        for version, outputs_of in enumerate(versions, 1):
            graph, path = tw.Graph(), folder / f"changing/{version}/model.tw"
            path.parent.mkdir(parents=True)
            graph.save(path, outputs=outputs_of(graph.input("x", "float32", (1, 4))))
            wait_until(lambda v=version: states(server).get(("changing", v)) == "ready", "it loads")
            for _ in range(4):
                results = client.model("changing").run({"x": ONES})
                np.testing.assert_equal(results, outputs_of(ONES))


def test_a_model_is_warm_and_counted_before_its_first_call(serve, folder):
    save_scaling(folder / "large.tw", 2, 1024)
    server = serve()
    held = server.metric("tilewire_model_memory_bytes", model="large", version="1")
    assert 4 << 20 <= held == listed(server)["large", 1].nbytes
    assert server.metric("tilewire_memory_used_bytes") > held
    with closing(Own(server)) as caller:
        caller.infer("large", np.ones((1, 1024), np.float32))
    assert server.metric("tilewire_plan_cache_hits_total") > 0
    assert server.metric("tilewire_model_memory_bytes") == held


def test_models_that_fail_say_why_and_the_others_serve(serve, folder):
    save_scaling(folder / "good.tw", 3)
    save_scaling(folder / "huge.tw", 1, 4096)
    (folder / "cut.tw").write_bytes((folder / "good.tw").read_bytes()[:-1])
    (folder / "good/2").mkdir(parents=True)
    (folder / "good/2/model.tw").write_bytes(b"")
    server = serve("--memory-limit", "80MiB")
    models = listed(server)
    assert [key for key, model in models.items() if model.state == "ready"] == [("good", 1)]
    assert "--memory-limit" in models["huge", 1].error
    assert models["cut", 1].error.startswith("cut.tw")
    assert factor_of(server, "good") == 3
    with pytest.raises(tw.Error, match=r"could not be loaded: cut\.tw"):
        factor_of(server, "cut")
    assert server.metric("tilewire_model_state", state="failed") == 3


def test_the_store_never_evicts_a_model(serve, folder):
    save_scaling(folder / "m.tw", 5)
    server = serve("--memory-limit", "128MiB", "--store-limit", "4MiB")
    with tw.Client(server.address) as client:
        for value in range(8):
            client.put(np.full(1 << 20, value, np.uint8))
    assert server.metric("tilewire_store_evictions_total") > 0
    assert factor_of(server, "m") == 5


def test_adding_replacing_and_removing_need_no_restart(serve, folder):
    server = serve()
    save_scaling(folder / "m.tw", 1)
    wait_until(lambda: states(server) == {("m", 1): "ready"}, "it is added")
    save_scaling(folder / "m.tw", 2)
    wait_until(lambda: factor_of(server, "m") == 2, "it is replaced")
    (folder / "m.tw").unlink()
    wait_until(lambda: not listed(server), "it is removed")
    assert "tilewire_model_" not in server.metrics_text()


def test_without_scans_a_hangup_loads_what_has_changed(serve, folder):
    save_scaling(folder / "m.tw", 1)
    server = serve("--model-scan-interval", "0")
    save_scaling(folder / "m.tw", 2)
    assert factor_of(server, "m") == 1
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: factor_of(server, "m") == 2, "it is replaced")


def test_a_half_copied_file_leaves_the_old_one_serving(serve, folder, tmp_path):
    save_scaling(folder / "m.tw", 1)
    save_scaling(tmp_path / "new.tw", 2)
    content = (tmp_path / "new.tw").read_bytes()
    server = serve()
    with (folder / "m.tw").open("wb", buffering=0) as file:
        file.write(content[:-20])
        wait_until(lambda: listed(server)["m", 1].error, "the damage is reported")
        assert (states(server), factor_of(server, "m")) == ({("m", 1): "ready"}, 1)
        assert server.metric("tilewire_model_load_failed") == 1
        file.write(content[-20:])
    wait_until(lambda: factor_of(server, "m") == 2, "the whole file serves")
    assert server.metric("tilewire_model_load_failed") == 0


def test_a_kubernetes_volume_swaps_its_files_by_one_link(serve, folder):
    for factor in (1, 2):
        save_scaling(folder / f"..{factor}/m.tw", factor)
        os.utime(folder / f"..{factor}/m.tw", (0, 0))
    (folder / "..data").symlink_to("..1")
    (folder / "m.tw").symlink_to("..data/m.tw")
    server = serve()
    assert factor_of(server, "m") == 1
    (folder / "..next").symlink_to("..2")
    (folder / "..next").replace(folder / "..data")
    shutil.rmtree(folder / "..1")
    wait_until(lambda: factor_of(server, "m") == 2, "the link is followed")
    assert list(listed(server)) == [("m", 1)]


def test_a_folder_that_vanishes_leaves_its_models_serving(serve, folder):
    save_scaling(folder / "m.tw", 4)
    server = serve()
    folder.rename(folder.with_name("elsewhere"))
    wait_until(lambda: "stay as they are" in server.log(), "the server notices")
    assert factor_of(server, "m") == 4


def test_a_waiting_call_finishes_on_the_model_that_it_found(serve, folder):
    save_scaling(folder / "m.tw", 6, 2048)
    server = serve("--threads", 1)
    blocker = raw.connect(server).MatMul.future(raw.endless_product())
    raw.await_metric(server, "workers_busy", 1)
    with closing(Own(server)) as caller, ThreadPoolExecutor(1) as background:
        waiting = background.submit(caller.infer, "m", np.ones((2048, 2048), np.float32))
        raw.await_metric(server, "calls_in_flight", 2)
        wait_until(lambda: server.metric("tilewire_memory_reserved_bytes") >= 48 << 20, "it is in")
        (folder / "m.tw").unlink()
        wait_until(lambda: server.logged("model removed"), "the model has gone")
        assert not waiting.done()
        blocker.cancel()
        assert set(waiting.result()) == {6}
        with pytest.raises(RefusedError, match="missing_model"):
            caller.infer("m", ONES)


def test_fifty_replacements_under_load_lose_no_call_and_leak_no_memory(serve, folder):
    width, path = 1024, folder / "m.tw"
    save_scaling(path, 0, width)
    server, done = serve(), threading.Event()
    x = np.ones((1, width), np.float32)

    def keep_calling(front_end):
        factors = []
        with closing(front_end(server)) as caller:
            while not done.wait(0.002):
                (factor,) = set(caller.infer("m", x))
                factors.append(factor)
        return factors

    resident = []
    with ThreadPoolExecutor(len(FRONT_ENDS)) as callers, closing(Own(server)) as own:
        calling = [callers.submit(keep_calling, front_end) for front_end in FRONT_ENDS]
        try:
            for factor in range(1, 51):
                save_scaling(path, factor, width)
                wait_until(lambda f=factor: own.infer("m", x)[0] == f, "it is replaced")
                resident.append(server.memory("VmRSS"))
        finally:
            done.set()
    for factors in (one.result() for one in calling):
        assert factors == sorted(factors)
        assert len(set(factors)) > 10
    assert server.metric("tilewire_errors_total") == 0
    # The forty models in between take 4 MiB each, and as much again when packed.
    assert min(resident[-5:]) < max(resident[5:10]) + (8 << 20)


@pytest.mark.parametrize("name", ['<b>"a b\\%41', "модель", "-o", "$(x);y"])
def test_names_stay_text(serve, folder, name):
    save_scaling(folder / f"{name}.tw", 2)
    server = serve()
    for front_end in FRONT_ENDS:
        with closing(front_end(server)) as caller:
            assert caller.infer(name, ONES).tolist() == [2] * 4
    assert [line["model"] for line in server.logged("model ready")] == [name]
    label = name.replace("\\", "\\\\").replace('"', '\\"')
    assert server.metric("tilewire_model_requests_total", model=label) == len(FRONT_ENDS)


TRITON_CONFIG = """# As Triton's examples have it.
name: "m"
platform: "onnxruntime_onnx"
max_batch_size: 8
input [ { name: "x" data_type: TYPE_FP32 dims: [ -1, 4 ] } ]
dynamic_batching { }
parameters { key: "intra_op_thread_count" value: { string_value: "2" } }
parameters: [ { value { string_value: 'fast' }, key: "math" } ]
"""


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["plain", "windows"],
)
def test_a_triton_configuration_sets_math_and_the_rest_is_logged(serve, folder, encode):
    save_scaling(folder / "m/1/model.tw", 2)
    save_scaling(folder / "other.tw", 2)
    (folder / "m/config.pbtxt").write_bytes(encode(TRITON_CONFIG))
    server = serve()
    assert [model.math for model in listed(server).values()] == ["fast", "strict"]
    (line,) = server.logged("ignoring parts of a configuration")
    assert line["ignored"] == (
        "dynamic_batching,input,max_batch_size,name,parameters.intra_op_thread_count,platform"
    )
    (folder / "m/config.pbtxt").unlink()
    wait_until(lambda: listed(server)["m", 1].math == "strict", "the change takes effect")


def test_an_unreadable_configuration_does_no_harm_but_a_wrong_math_is_refused(serve, folder):
    for name, text in [("cut", "input [ {"), ("wrong", TRITON_CONFIG.replace("fast", "quick"))]:
        save_scaling(folder / f"{name}.tw", 2)
        (folder / f"{name}.pbtxt").write_text(text)
    server = serve()
    assert states(server) == {("cut", 1): "ready", ("wrong", 1): "failed"}
    assert "not strict or fast" in listed(server)["wrong", 1].error
    assert len(server.logged("ignoring a configuration that cannot be read")) == 1
