"""How a job starts and ends, when all is well and when it is not."""

import os
import sys
import textwrap
from pathlib import Path

import pytest
from launcher import launch, run

import gradine

BUILD = Path(gradine.__file__).parents[2]
MOCK_CUDA = Path(os.environ.get("GRADINE_MOCKS") or BUILD / "mocks") / "libgradine_mock_cuda.so"
PRELUDE = """
import ctypes, fcntl, os, resource, signal, sys, threading, time
import numpy as np
from gradine import *
from gradine.distributed import *
"""


def python(script):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def output_of(job):
    assert job.returncode == 0, job.stderr
    return sorted(job.stdout.splitlines())


def assert_failed(job, *phrases):
    assert job.returncode != 0
    assert "unreachable" not in job.stdout
    for phrase in phrases:
        assert phrase in job.stderr


def test_one_process_is_one_rank_and_never_loads_mpi():
    script = """
    x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    barrier()
    data_parallel(nn.optim.SGD([x]))
    results = [broadcast(x), all_reduce(x), all_reduce(x, "mean"), all_gather(x, 1), reduce_scatter(x, "max", 1)]
    assert [result.tolist() for result in results] == [x.tolist()] * 5
    for result in results:
        result.assign(result * 0).realize()
    print(rank(), size(), x.sum().item(), "libmpi" in open("/proc/self/maps").read())
    """
    assert output_of(run(python(script), GRADINE_MPI_PATH="/no/mpi.so")) == ["0 1 10.0 False"]


@pytest.mark.parametrize(
    "environment, message",
    [
        ({"GRADINE_MPI_PATH": "/no/mpi.so"}, "GRADINE_MPI_PATH is /no/mpi.so, which cannot be loaded"),
        ({"GRADINE_MPI_PATH": "libm.so.6"}, "libm.so.6 is neither Open MPI nor of MPICH's family"),
        (
            {"GRADINE_MPI_PATH": "libmpich.so.12", "UCX_TLS": "self,posix"},
            "of 2, but to libmpich.so.12 it is rank 0 of 1",
        ),
    ],
    ids=["none", "another library", "another mpi"],
)
def test_ranks_without_their_launchers_mpi_do_not_run_as_separate_jobs(environment, message):
    assert_failed(launch(2, python("print(rank(), 'unreachable')"), **environment), message)


def test_a_launcher_that_is_not_mpis_is_refused_but_leaves_the_rest_working():
    job = run(python("print(Tensor([1, 2]).sum().item()); size()"), RANK="1", WORLD_SIZE="2", LOCAL_RANK="1")
    assert job.stdout == "3\n"
    assert_failed(job, "rank 1 of a job that torchrun started, which is no launcher of MPI")


def test_a_program_may_start_and_end_mpi_itself():
    script = """
    mpi = ctypes.CDLL("libmpi.so.40")
    mpi.MPI_Init_thread(None, None, 3, ctypes.byref(ctypes.c_int()))
    print(all_reduce(Tensor(1)).item())
    mpi.MPI_Finalize()
    """
    assert output_of(launch(2, python(script))) == ["2", "2"]


def test_the_cores_are_divided_unless_threads_is_set():
    script = """
    cpus = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cpus)
    rank()
    Tensor.ones(1 << 22).contiguous().exp().realize()
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    print("gradine-worker\\n" in names)
    """
    assert output_of(launch(2, python(script))) == ["False"] * 2
    assert output_of(launch(2, python(script), GRADINE_THREADS="2")) == ["True"] * 2


def test_a_collective_goes_on_while_kernels_run(tmp_path):
    """Rank 1 reports each kernel to a pipe that holds few of them, so it gets no further than rank 0 has read."""
    os.mkfifo(pipe := tmp_path / "reports")
    script = """
    total, power = all_reduce(Tensor(np.ones(1 << 18, np.float32))), Tensor(np.eye(8, dtype=np.float32))
    reports = open(sys.argv[1], "wb" if rank() == 1 else "rb", buffering=0)
    if rank() == 1:
        fcntl.fcntl(reports, fcntl.F_SETPIPE_SZ, 1)  # which is rounded up to a page
        for _ in range(resource.getpagesize() // 16):
            power = (power @ power).contiguous()
        os.dup2(reports.fileno(), 2)
        with Context(DEBUG=2):
            total.realize(power)
        os.dup2(1, 2)
        reports.close()
    else:
        reports.read(1)  # its kernels begin before the collective can end,
        print(total.min().item())  # which it then does before they can
        print(len(reports.read()) > 2 * resource.getpagesize())
    """
    assert output_of(launch(2, [*python(script), pipe])) == ["2.0", "True"]


def test_cuda_buffers_stay_on_the_cards_unless_two_ranks_share_one():
    script = f"""
    driver = ctypes.CDLL({str(MOCK_CUDA)!r})
    device = f"MOCK+CUDA:{{sys.argv[1 + rank()]}}:PTX"
    sums = all_reduce([Tensor([rank() + i], device=device).realize() for i in range(3)])
    Tensor.realize(*sums)
    calls = list(map(driver.mock_cuda_count_calls, [b"ncclGroupEnd", b"ncclAllReduce", b"cuMemcpyDtoHAsync_v2"]))
    print(calls, [each.item() for each in sums])
    """
    assert output_of(launch(2, [*python(script), 0, 0])) == ["[1, 3, 0] [1, 3, 5]"] * 2
    # The numbers count from a rank's own card, so these two are the same.
    shared = launch(2, [*python(script), 1, 0])
    assert output_of(shared) == ["[0, 0, 3] [1, 3, 5]"] * 2
    assert "each of which needs a card of its own" in shared.stderr


@pytest.mark.parametrize("device", ["CPU", "MOCK+CUDA:PTX"])
def test_collectives_that_a_rank_never_reads_are_done_when_it_exits(device):
    script = """
    total = all_reduce(Tensor(rank() + 1) * 2)
    if rank() == 0:
        print(total.item())
    """
    assert output_of(launch(2, python(script), GRADINE_DEV=device)) == ["6"]


def test_ranks_that_disagree_on_a_shape_are_named():
    job = launch(3, python("print(all_reduce(Tensor.ones((4, 3) if rank() == 1 else (3, 4))).tolist(), 'unreachable')"))
    assert_failed(job, "ranks 0, 2: all_reduce (sum) of float32 (3, 4)\n  rank 1: all_reduce (sum) of float32 (4, 3)")


@pytest.mark.parametrize(
    "script, first, second",
    [
        (
            "all_reduce(Tensor.ones(2, dtype=['float32', 'int32'][rank()]), 'max')",
            "all_reduce (max) of float32 (2,)",
            "all_reduce (max) of int32 (2,)",
        ),
        ("barrier() if rank() else all_gather(Tensor.ones(3))", "all_gather into float32 (2, 3)", "barrier"),
        (
            "all_reduce([Tensor.ones(2 + (i == 6) * rank()) for i in range(9)])",
            "all_reduce (sum) of float32 tensors, 9 in all, of which number 6 is (2,)",
            "all_reduce (sum) of float32 tensors, 9 in all, of which number 6 is (3,)",
        ),
        (
            "rank() or broadcast(Tensor.ones(5)).realize()",
            "broadcast from rank 0 of float32 (5,)",
            "exit with status 0",
        ),
        ("1 / (1 - rank()); barrier()", "barrier", "exit with status 1"),
    ],
    ids=["dtype", "kind", "one of a bucket", "early exit", "exception"],
)
def test_ranks_that_are_out_of_step_end_the_job(script, first, second):
    assert_failed(launch(2, python(script)), f"rank 0: {first}\n  rank 1: {second}")


def test_a_failure_is_final_and_fails_the_job_even_if_it_is_caught():
    script = """
    for collective in (lambda: broadcast(Tensor([1]), rank()).item(), barrier):
        try:
            collective()
        except Error as error:
            print("out of step" in str(error), (Tensor([1]) + 1).item())
    """
    job = launch(2, python(script))
    assert job.stdout.splitlines() == ["True 2"] * 4
    assert_failed(job, "gradine: the ranks are out of step", "rank 1: broadcast from rank 1")


def test_ranks_whose_gradients_are_for_other_parameters_of_the_same_shape_end_the_job():
    script = """
    experts = [Tensor([1.0]), Tensor([2.0])]
    data_parallel(optimizer := nn.optim.SGD(experts))
    with Tensor.train():
        experts[rank()].sum().backward()
        optimizer.step()
    print("unreachable")
    """
    assert_failed(
        launch(2, python(script)), "rank 0: averaging gradients (parameter set", "rank 1: averaging gradients"
    )


@pytest.mark.parametrize("jitted", [0, 1])
def test_a_rank_that_skips_a_step_which_failed_does_not_pair_its_next_with_the_others_last(jitted):
    script = """
    weight = Tensor([0.0] * 5).realize()
    data_parallel(optimizer := nn.optim.SGD([weight], 1.0))

    @TinyJit
    def step(index):
        optimizer.zero_grad()
        weight[index].sum().backward()
        optimizer.step()

    for turn in range(5):
        try:
            with Context(TRAINING=1):
                step(Tensor([9 if (rank(), turn) == (1, 3) else turn]))
        except IndexError:
            print(weight.tolist(), flush=True)
    print("unreachable")
    """
    job = launch(2, python(script), GRADINE_JIT=str(jitted))
    assert job.stdout == "[-1.0, -1.0, -1.0, 0.0, 0.0]\n"
    assert_failed(job, "rank 1 was interrupted or failed during a collective")


def test_another_thread_reads_a_collective_only_once_it_is_realised():
    script = """
    from concurrent.futures import ThreadPoolExecutor

    first, second = all_reduce(Tensor(1)), all_reduce(Tensor(10))
    with ThreadPoolExecutor() as pool:
        if rank() == 0:
            print(pool.submit(second.item).exception())
        print(first.item(), pool.submit(second.item).result())
    """
    refusal = "this value needs a collective that has failed, or that another thread must realize() first"
    assert output_of(launch(2, python(script))) == ["2 20", "2 20", refusal]


def test_a_rank_that_fails_does_not_wait_for_one_that_is_busy():
    job = launch(2, python("time.sleep(10_000) if rank() == 0 else sys.exit(7)"))
    assert job.returncode == 7
    assert "gradine: rank 1 exits with status 7, which ends the job" in job.stderr


def test_a_time_to_join_that_is_no_number_is_refused():
    job = launch(2, python("rank()"), GRADINE_JOIN_SECONDS="10m")
    assert_failed(job)
    assert "GRADINE_JOIN_SECONDS must be a whole number of seconds, not '10m'" in job.stderr


def test_a_rank_that_exits_before_it_joins_is_not_waited_for_for_ever():
    script = "os.environ['OMPI_COMM_WORLD_RANK'] == '1' or (time.sleep(1), print(rank(), 'unreachable'))"
    job = launch(2, python(script), GRADINE_JOIN_SECONDS="1")
    assert_failed(job)
    # The launcher notices first, if the one rank had begun to join when the other left.
    assert "rank 0 has waited 1 s for the other ranks" in job.stderr or "process rank 1" in job.stderr


@pytest.mark.parametrize("transport", ["shared memory", "tcp"])
def test_a_rank_that_is_killed_ends_the_job(transport):
    script = """
    for turn in range(10_000):
        all_reduce(Tensor.ones(1 << 20)).realize()
        if rank() == 1 and turn == 1:
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGKILL)).start()
    print("unreachable")
    """
    assert_failed(launch(2, python(script), transport), "rank 1", "signal 9")


def test_ctrl_c_reaches_a_rank_that_waits_for_another():
    script = """
    barrier()
    if rank() == 0:
        time.sleep(10_000)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    barrier()
    """
    assert_failed(launch(2, python(script)), "KeyboardInterrupt")


@pytest.mark.full
def test_more_elements_than_an_int_counts():
    script = """
    x = Tensor.full((2**31 + 5,), rank() + 1, dtype=dtypes.uint8).contiguous().realize()
    x.assign(all_reduce(x)).realize()
    print(x.min().item(), x.max().item(), GlobalCounters.exchanged)
    """
    assert output_of(launch(2, python(script))) == [f"3 3 {2**31 + 5}"] * 2


def cpp(ending, **environment):
    return launch(2, [BUILD / "gradine_ranks", ending], **environment)


@pytest.mark.parametrize("device", ["CPU", "MOCK+CUDA:PTX"])
def test_cpp_trains_and_finishes_its_collectives_when_main_returns(device):
    assert output_of(cpp("well", GRADINE_DEV=device)) == ["the weights add up to -2"]


@pytest.mark.parametrize(
    "ending, phrases",
    [
        ("disagree", ["rank 0: all_reduce (sum) of float32 (2,)\n  rank 1: all_reduce (sum) of float32 (3,)"]),
        ("return", ["rank 0: barrier\n  rank 1: exit with status 3"]),
        ("throw", ["no such batch", "rank 1"]),
    ],
)
def test_cpp_failures_end_the_job(ending, phrases):
    assert_failed(cpp(ending), *phrases)
