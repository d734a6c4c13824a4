"""Many workers, many hosts and many shards give the results of one."""

import subprocess
import sys
from collections import Counter

import pytest
from helpers.paths import SIM

from conformance.checks.catalogue import catalogue, groups
from conformance.pytest_plugin.shards import shard

CASES = ("-k", "scales and eager and float32")
FAULT = {"SIM_TROUBLES": "raises@addcdiv"}
SERVE = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listening = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print("port", listening.getsockname()[1], flush=True)
socketserver.startserver(listening)
"""


def findings(run):
    return {r["id"]: (r["status"], r["error"], r["bound"], r["calls"]) for r in run.results}


@pytest.fixture(scope="module")
def alone(kit):
    run = kit.eager_sim(*CASES, env=FAULT)
    assert {"pass", "fail"} == set(run.statuses.values())
    return run


@pytest.fixture
def gateway(tmp_path):
    """execnet's server on loopback, in a directory of its own."""
    servers = []

    def start():
        folder = tmp_path / f"host{len(servers)}"
        folder.mkdir()
        server = subprocess.Popen(
            [sys.executable, "-c", SERVE],
            cwd=folder,
            env={"PYTHONPATH": str(SIM), "OMP_NUM_THREADS": "1", **FAULT},
            stdout=subprocess.PIPE,
            text=True,
        )
        servers.append(server)
        port = next(line.split()[1] for line in server.stdout if line.startswith("port"))
        return f"socket=127.0.0.1:{port}", folder

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.mark.slow
def test_other_hosts_need_no_shared_files(kit, alone, gateway):
    (first, one), (second, other) = gateway(), gateway()
    run = kit.eager_sim(*CASES, "--dist=load", "--tx", first, "--tx", second)
    assert run.code == 1, run.output
    assert findings(run) == findings(alone)
    assert not [*one.rglob("results.jsonl"), *other.rglob("results.jsonl")]


@pytest.mark.slow
def test_workers_spread_over_the_devices_that_fit_them(kit, alone, tmp_path):
    """Two devices with room for one worker each."""
    (tmp_path / "pair.py").write_text(
        "import simdevice, torch\n"
        "def start():\n"
        "    simdevice.start()\n"
        "    torch.sim.device_count = lambda: 2\n"
        "    torch.sim.mem_get_info = lambda index: (3 << 30, 4 << 30)\n"
        f"    torch.sim.set_device = lambda i: print(i, file=open('{tmp_path}/used', 'a'))\n"
    )
    profile = tmp_path / "pair.yaml"
    profile.write_text(f"schema: 1\nname: sim\nextends: {SIM / 'eager.yaml'}\nsetup: pair:start\n")
    own, env = f"--conformance-profile={profile}", {"PYTHONPATH": str(SIM), **FAULT}

    def used():
        indices = (tmp_path / "used").read_text().split()
        (tmp_path / "used").unlink()
        return indices

    one = kit.run("--device=sim:1", own, "-n", "auto", "-k", "no_such_case", env=env)
    assert "created: 1/1 worker" in one.output
    assert set(used()) == {"1"}
    run = kit.run("--device=sim", own, "-n", "2", "--conformance-shrink-time=0", *CASES, env=env)
    assert set(used()) == {"0", "1"}
    assert findings(run) == findings(alone)
    (tmp_path / "conftest.py").write_text(
        "import os\n"
        "def pytest_runtest_setup():\n"
        "    os.environ.get('PYTEST_XDIST_WORKER') == 'gw1' and os._exit(1)\n"
    )
    env = {"PYTHONPATH": str(SIM)}
    run = kit.run("--device=sim", own, "-n", "2", *CASES, env=env, cwd=tmp_path)
    assert "node down" in run.output
    assert sorted(used()) == ["0", "1", "1"]  # a dead worker's successor takes its device


@pytest.mark.parametrize(
    ("level", "count"), [("core", 1), ("core", 2), ("core", 5), ("core", 16), ("exhaustive", 7)]
)
def test_shards_are_balanced_and_cover_the_catalogue_once(level, count):
    cases, group_of = list(catalogue(level)), groups(level)
    shards = [shard(group_of, number, count) for number in range(1, count + 1)]
    sizes = [len(each) for each in shards]
    assert set().union(*shards) == set(cases)
    assert sum(sizes) == len(cases)
    graph_sizes = Counter(group_of[case.id] for case in cases if case.mode != "eager")
    assert max(sizes) <= max(1.25 * min(sizes), *graph_sizes.values())
    graphs = [{group_of[c.id] for c in each if c.mode != "eager"} for each in shards]
    assert sum(map(len, graphs)) == len(set().union(*graphs))  # no graph is cut apart


@pytest.mark.slow
def test_the_rest_of_a_dead_workers_batch_runs_once(kit):
    cwd = kit.folder()
    (cwd / "test_own.py").write_text(
        "import os, pytest\n"
        "@pytest.mark.parametrize('n', range(5))\n"
        "def test_own(n):\n"
        "    n == 1 and os._exit(1)\n"
    )
    run = kit.eager_sim("test_own.py", "max_norm::epsilon[renorm-float32-eager]", "-n1", cwd=cwd)
    assert "1 failed, 5 passed" in run.output


def test_merged_shards_give_the_certificate_of_one_run(kit, alone):
    shards = [kit.eager_sim(*CASES, f"--conformance-shard={i}/2", env=FAULT) for i in (1, 2)]
    assert all(each.results for each in shards)
    merged = kit.command("merge", *(each.out for each in shards), "-o", "conformance-report")
    assert (merged.code, findings(merged)) == (1, findings(alone))
    assert merged.certificate | {"started": ""} == alone.certificate | {"started": ""}

    green = kit.eager_sim(*CASES, "--conformance-shard=1/2")
    lone = kit.command("merge", green.out, kit.folder(), "-o", "conformance-report")
    assert (lone.code, lone.certificate["verdict"]) == (1, "incomplete")
