"""The AMD runtime, on a stand-in for the kernel's driver whose cards work as late as they may."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradine
from gradine import Context, Device, Tensor, TinyJit, nn

RENDERERS = ["RDNA3", "LLVM", "HIP"]

ROOT = Path(__file__).parents[2]
MOCKS = Path(os.environ.get("GRADINE_MOCKS") or Path(gradine.__file__).parents[2] / "mocks")
GFX1036, GFX1102, GFX1201, GFX942, GFX950 = 100306, 110002, 120001, 90402, 90500

PRELUDE = f"""
import ctypes, errno, os, time
import numpy as np
from gradine import *

mock = ctypes.CDLL({str(MOCKS / "libgradine_mock_amd.so")!r})
FIRST_GROUP, NO_GROUPS = 1, 2
VALUES = np.arange(35, dtype=np.float32).reshape(5, 7)

def counts(*names):
    return np.array([mock.mock_amd_count(name.encode()) for name in names])

def count(name):
    return counts(name)[0]

def equal(got, want):
    assert np.array_equal(got, want), (got, want)

def failure(attempt, kind=Error):
    try:
        attempt()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was raised")

def synchronize():
    Device[Device.DEFAULT].synchronize()

# The flips keep them from being fused.
@TinyJit
def three_kernels(x):
    return (((x + 1).contiguous().flip(0) * 2).contiguous().flip(0) - 3).realize()
"""


@pytest.fixture
def spilling(tmp_path):
    """The environment in which Clang keeps every value that crosses a branch in scratch memory."""
    flags = ["-vgpr-regalloc=fast", "-sgpr-regalloc=fast", "-amdgpu-spill-vgpr-to-agpr=0"]
    options = "#" + " ".join(f"+-mllvm +{flag}" for flag in flags)
    return {"GRADINE_DEV": "MOCK+AMD:HIP", "CCC_OVERRIDE_OPTIONS": options, "XDG_CACHE_HOME": tmp_path}


def run(script, **variables):
    """In a process of its own, where the mock's counts and faults are its alone."""
    environment = os.environ | {"GRADINE_DEV": "MOCK+AMD"} | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script) + "\nassert count('refusals') == 0"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


# Our requests, with the header's, and their fields in order.
REQUESTS = {
    "GetVersion get_version GET_VERSION": "major:major_version minor:minor_version",
    "CreateQueue create_queue CREATE_QUEUE": """
        ring:ring_base_address write_pointer:write_pointer_address read_pointer:read_pointer_address doorbell_offset
        ring_bytes:ring_size gpu_id type:queue_type percentage:queue_percentage priority:queue_priority queue_id
        end_of_pipe:eop_buffer_address end_of_pipe_bytes:eop_buffer_size save_area:ctx_save_restore_address
        save_area_bytes:ctx_save_restore_size control_stack_bytes:ctl_stack_size""",
    "DestroyQueue destroy_queue DESTROY_QUEUE": "queue_id",
    "SetMemoryPolicy set_memory_policy SET_MEMORY_POLICY": "gpu_id default_policy alternate_policy",
    "CreateEvent create_event CREATE_EVENT": """
        page:event_page_offset type:event_type resets_itself:auto_reset event_id slot:event_slot_index""",
    "WaitEvents wait_events WAIT_EVENTS": """
        events:events_ptr count:num_events waits_for_all:wait_for_all milliseconds:timeout result:wait_result""",
    "AcquireVm acquire_vm ACQUIRE_VM": "render_file:drm_fd gpu_id",
    "AllocateMemory alloc_memory_of_gpu ALLOC_MEMORY_OF_GPU": """
        address:va_addr bytes:size handle mmap_offset gpu_id flags""",
    "FreeMemory free_memory_of_gpu FREE_MEMORY_OF_GPU": "handle",
    "MapMemory map_memory_to_gpu MAP_MEMORY_TO_GPU": """
        handle gpu_ids:device_ids_array_ptr count:n_devices done:n_success""",
    "UnmapMemory unmap_memory_from_gpu UNMAP_MEMORY_FROM_GPU": "handle gpu_ids:device_ids_array_ptr count:n_devices",
}
EVENT_FIELDS = """
    event_id memory.is_not_present:memory_exception_data.failure.NotPresent
    memory.is_read_only:memory_exception_data.failure.ReadOnly
    memory.is_not_executable:memory_exception_data.failure.NoExecute memory.address:memory_exception_data.va
    memory.gpu_id:memory_exception_data.gpu_id memory.error_type:memory_exception_data.ErrorType
    hardware.gpu_id:hw_exception_data.gpu_id"""
CONSTANTS = {
    "sizeof(EventData)": "sizeof(kfd_event_data)",
    "CreateQueue::kCompute": "KFD_IOC_QUEUE_TYPE_COMPUTE",
    "CreateQueue::kSdma": "KFD_IOC_QUEUE_TYPE_SDMA",
    "SetMemoryPolicy::kCoherent": "KFD_IOC_CACHE_POLICY_COHERENT",
    "SetMemoryPolicy::kNoncoherent": "KFD_IOC_CACHE_POLICY_NONCOHERENT",
    "CreateEvent::kSignal": "KFD_IOC_EVENT_SIGNAL",
    "CreateEvent::kHardwareException": "KFD_IOC_EVENT_HW_EXCEPTION",
    "CreateEvent::kMemoryException": "KFD_IOC_EVENT_MEMORY",
    "CreateEvent::kMostSignals": "KFD_SIGNAL_EVENT_LIMIT",
} | {
    f"AllocateMemory::k{flag.title().replace('_', '')}": f"unsigned(KFD_IOC_ALLOC_MEM_FLAGS_{flag})"
    for flag in ("VRAM", "GTT", "UNCACHED", "COHERENT", "NO_SUBSTITUTE", "EXECUTABLE", "WRITABLE")
}


def test_requests_are_laid_out_as_in_the_kernels_header(tmp_path):
    assert Path("/usr/include/libdrm/drm.h").exists(), "install the package libdrm-dev"
    (tmp_path / "drm").symlink_to("/usr/include/libdrm")
    pairs = list(CONSTANTS.items())

    def compare(ours, theirs, fields):
        for names in (field.split(":") for field in fields.split()):
            pairs.append((f"offsetof({ours}, {names[0]})", f"offsetof({theirs}, {names[-1]})"))
            pairs.append((f"sizeof({ours}().{names[0]})", f"sizeof({theirs}().{names[-1]})"))

    compare("EventData", "kfd_event_data", EVENT_FIELDS)
    for names, fields in REQUESTS.items():
        ours, theirs, code = names.split()
        compare(ours, f"kfd_ioctl_{theirs}_args", fields)
        # Later headers have a longer request for a queue.
        mask = "~(_IOC_SIZEMASK << _IOC_SIZESHIFT)" if ours == "CreateQueue" else "~0U"
        pairs.append((f"(kCodeOf<{ours}> & {mask})", f"(AMDKFD_IOC_{code} & {mask})"))
    source = """
        #include <cstddef>
        #include <linux/kfd_ioctl.h>
        #include "backends/amd/kfd/requests.h"
        using namespace gradine::internal::kfd;
    """ + "".join(f"static_assert({ours} == {theirs});\n" for ours, theirs in pairs)
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{tmp_path}", f"-I{ROOT / 'src'}", "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_copies_of_awkward_sizes_arrive_whole():
    part = 2 << 20  # of the staging memory, which has four
    sizes = [1, 3, 4095, 4097, part - 1, part, 5, part + 1, 5 * part + 3, 7]
    arrays = [np.random.default_rng(size).integers(0, 256, size, np.uint8) for size in sizes]
    tensors = [Tensor(array, "MOCK+AMD").realize() for array in arrays]
    for there, array in zip(tensors, arrays):
        assert np.array_equal(there.numpy(), array)


def test_a_tensor_is_copied_on_the_card_before_a_part_of_it_is_assigned():
    run("""
        array = np.arange(1_300_001, dtype=np.int32)
        x = Tensor(array).realize()
        before = x[:9] + 1
        synchronize()
        packets = count("copy copies")
        x[0] = -1
        equal(x.numpy(), np.concatenate([[-1], array[1:]]))
        assert count("copy copies") - packets >= 2 * 3  # on the card, and from it
        equal(before.numpy(), array[:9] + 1)
    """)


def test_nothing_waits_until_a_value_is_read():
    run("""
        results = [(Tensor(VALUES + step) + 1).realize() for step in range(20)]
        assert count("waits") == 0
        equal([each.numpy() for each in results], [VALUES + step + 1 for step in range(20)])
    """)


def test_full_rings_hold_the_host_back_and_wrap_around():
    run("""
        steps, total = 3000, Tensor([0]).realize()
        for step in range(steps):
            total = (total + Tensor([step])).realize()
        assert count("waits") > 0 and count("compute dispatches") < steps
        assert total.item() == sum(range(steps))
        assert min(counts("compute wraps", "copy wraps")) >= 1
    """)


def test_a_replay_too_long_for_one_indirect_buffer_is_several():
    run("""
        @TinyJit
        def count_up(x):
            for _ in range(9000):
                x = (x.flip(0) + 1).contiguous()
            return x.realize()

        for step in range(4):
            before = counts("compute calls", "compute dispatches")
            equal(count_up(Tensor(VALUES + step)).numpy(), VALUES + step + 9000)
        equal(counts("compute calls", "compute dispatches") - before, [2, 9000])
    """)


def test_a_replay_is_one_submission_that_sees_new_inputs():
    run("""
        for _ in range(4):
            three_kernels(Tensor(VALUES))
        inputs = [Tensor(VALUES * step).realize() for step in range(10)]
        synchronize()
        watched = ("compute submissions", "compute calls", "compute dispatches", "copy submissions")
        before = counts(*watched)
        results = [three_kernels(x) for x in inputs]
        synchronize()
        equal(counts(*watched) - before, [10, 10, 30, 0])
        equal([each.numpy() for each in results], [VALUES * step * 2 - 1 for step in range(10)])
    """)


def test_a_replay_with_the_same_operands_needs_no_wait_and_no_memory():
    run("""
        total = Tensor(VALUES).realize()

        @TinyJit
        def add(x, row):
            total.assign(((x[row : row + 1] + 1).contiguous() * 2).contiguous() + total).realize()

        x, row = Tensor(VALUES).realize(), Variable("row", 0, 4)
        for position in (1, 1, 1, 1, 3, 1, 3):
            add(x, row.bind(position))
        before = counts("waits", "allocations")
        for position in (1, 3) * 10:
            add(x, row.bind(position))
        equal(counts("waits", "allocations"), before)
        equal(total.numpy(), VALUES + 30 * (VALUES[1] + 1) + 24 * (VALUES[3] + 1))
    """)


def test_a_plan_that_runs_once_or_has_no_room_for_a_recording_is_launched_plainly():
    run("""
        equal(three_kernels(Tensor(VALUES)).numpy(), VALUES * 2 - 1)
        assert count("shortages") == 0
        mock.mock_amd_fill_host_memory()
        equal([three_kernels(Tensor(VALUES)).numpy() for _ in range(4)], [VALUES * 2 - 1] * 4)
        assert count("shortages") > 0
        equal(counts("compute dispatches", "compute calls"), [15, 0])
    """)


def test_kernels_are_timed_by_the_cards_clock():
    run("""
        x = Tensor(np.ones(1 << 16, np.float32)).realize()
        (x.exp() + 1).numpy()
        errors, start = os.dup(2), time.monotonic()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        with Context(DEBUG=2):
            (x.exp() + 1).realize()
        os.dup2(errors, 2)
        assert count("compute timestamps") == 2
        assert 1e-5 < GlobalCounters.time_sum_s < time.monotonic() - start
    """)


def test_kernels_that_spill_get_scratch_memory_which_grows(spilling):
    script = """
        array = np.arange(128 * 128, dtype=np.float32).reshape(128, 128) % 7
        x, sizes = Tensor(array), []
        for function in (lambda a: a.sum(1), lambda a: a @ a, lambda a: a.sum(1)):
            equal(function(x).numpy(), function(array))
            sizes.append(count("most scratch bytes"))
        assert 0 < 2 * sizes[0] < sizes[1], sizes
    """
    run(script, **spilling)


def test_the_log_has_the_counts_of_a_dispatchs_first_group():
    run("""
        x = Tensor(np.ones(1 << 16, np.float32)).realize()

        def logged():
            mock.mock_amd_clear_log()
            (x + 1).numpy()
            row = (ctypes.c_uint64 * 8)()
            assert mock.mock_amd_read_log(row, 1) == 1
            return list(row)

        waves, instructions, *_, rsrc1, groups = logged()
        mock.mock_amd_set_groups(FIRST_GROUP)
        first = logged()
        assert groups > 1 and [first[0] * groups, first[1] * groups, *first[6:]] == [waves, instructions, rsrc1, groups]
    """)


STAYS_LOST = """
        for attempt in (results[0].numpy, synchronize, lambda: three_kernels(results[2])):
            assert failure(attempt) == message
        assert count("queues") == 0
        assert (Tensor([1, 2], "CPU") + 1).tolist() == [2, 3]
"""


def test_a_hang_times_out_and_the_device_raises_from_then_on():
    script = """
        results = [three_kernels(Tensor(VALUES)) for _ in range(3)]
        mock.mock_amd_hang(0)
        start, busy = time.monotonic(), time.process_time()
        message = failure(results[-1].numpy)
        assert "for 0.5 s" in message and "GRADINE_AMD_SECONDS" in message
        assert time.monotonic() - start >= 0.5 and time.process_time() - busy < 0.25
    """
    run(script + STAYS_LOST, GRADINE_AMD_SECONDS=0.5)


@pytest.mark.parametrize("limit", ["soon", "-1", "nan"])
def test_a_wrong_time_limit_is_refused(limit):
    script = """
        assert "GRADINE_AMD_SECONDS must be a number" in failure(lambda: Device["MOCK+AMD"], ValueError)
        assert count("queues") == 0
    """
    run(script, GRADINE_AMD_SECONDS=limit, GRADINE_DEV="CPU")


def test_a_memory_fault_gives_its_address_and_the_device_raises_from_then_on():
    script = """
        results = [three_kernels(Tensor(VALUES)) for _ in range(3)]
        mock.mock_amd_fault(0, 0x12345678)
        message = failure(results[-1].numpy)
        assert "faulted on the page at 0x12345000, as it is not mapped" in message
    """
    run(script + STAYS_LOST)


def test_a_kernels_fault_comes_with_its_instruction():
    message = run("""
        x = Tensor(np.ones(1 << 14, np.float32)).realize()
        synchronize()
        mock.mock_amd_unmap_all_of_size(0, 1 << 16)
        print(failure(x.sum().item))
    """)
    assert "faulted on the page at 0x" in message and "_load_b" in message


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("compute wait", "another queue used the memory"),
        ("compute write-back", "another queue used the memory"),
        ("compute invalidation", "another queue used the memory"),
        ("copy wait", "another queue used the memory"),
        ("copy write-back", "another queue used the memory"),
        ("copy invalidation", "another queue used the memory"),
        ("compute wait for waves", "a dispatch follows another"),
    ],
)
def test_the_mock_notices_a_missing_wait_or_cache_action(action, message):
    script = f"""
        x = Tensor(VALUES).realize()
        three_kernels(x).numpy()
        mock.mock_amd_omit({action.encode()})
        print(failure(lambda: [three_kernels(Tensor(VALUES)).numpy() for _ in range(3)]))
    """
    assert message in run(script, GRADINE_AMD_SECONDS=2)


def test_a_full_card_raises_and_then_works():
    run("""
        mock.mock_amd_set_megabytes(0, 3)
        x = Tensor(VALUES).realize()
        assert "out of memory" in failure(lambda: Tensor(np.zeros(4 << 20, np.uint8)).realize(), MemoryError)
        # The second block fits only once the first, which a queued kernel still reads, has been freed.
        first = (Tensor(np.ones(2 << 20, np.uint8))[:3] + 1).realize()
        second = Tensor(np.ones(3 << 19, np.uint8)).realize()
        assert count("frees") > 0
        assert first.tolist() == [2, 2, 2] and second.numpy().all()
        equal((x + 1).numpy(), VALUES + 1)
    """)


def test_cards_work_side_by_side_and_one_may_be_lost_alone():
    run("""
        from concurrent.futures import ThreadPoolExecutor

        names = ["MOCK+AMD", "MOCK+AMD:1", "MOCK+AMD:2:HIP", "MOCK+AMD:HIP", "MOCK+AMD:3"]
        x = Tensor(VALUES)
        for name in names:
            x = (x.to(name) + 1).realize()
            assert x.device == name
        equal(x.numpy(), VALUES + 5)
        assert count("queues") == 2 * 4

        def count_up(name):
            y = Tensor(VALUES, name)
            for _ in range(50):
                y = Tensor((y + 1).numpy(), name)
            return y.numpy()

        with ThreadPoolExecutor(5) as pool:
            equal(list(pool.map(count_up, names)), [VALUES + 50] * 5)

        doomed = (Tensor(VALUES, "MOCK+AMD:1") + 1).realize()
        mock.mock_amd_fault(1, 0x5000)
        equal((x + 1).numpy(), VALUES + 6)
        assert "0x5000" in failure(doomed.numpy)
        equal((x.to("MOCK+AMD") + 1).numpy(), VALUES + 6)
    """)


def test_a_forked_child_leaves_the_parents_queues_alone_and_may_open_its_own():
    run("""
        results = [three_kernels(Tensor(VALUES)) for _ in range(5)]
        if os.fork() == 0:
            for attempt in (results[0].numpy, (results[0] * results[1]).realize):
                assert "before a fork" in failure(attempt)
            del results, three_kernels
            equal((Tensor(VALUES, "MOCK+AMD:1") + 1).numpy(), VALUES + 1)
        else:
            assert os.wait()[1] == 0
            equal([each.numpy() for each in results], [VALUES * 2 - 1] * 5)
    """)


def test_a_plan_may_be_dropped_on_another_thread_while_its_work_is_queued():
    run("""
        import threading

        results = [three_kernels(Tensor(VALUES + step)) for step in range(5)]
        thread = threading.Thread(target=globals().pop, args=["three_kernels"])
        thread.start()
        thread.join()
        others = [(Tensor(VALUES) * step).realize() for step in range(5)]
        equal([each.numpy() for each in results], [(VALUES + step) * 2 - 1 for step in range(5)])
    """)


@pytest.mark.parametrize(
    ("version", "sizes_are_published"), [(GFX1201, False), (GFX942, False), (GFX950, False), (GFX950, True)]
)
def test_other_architectures_get_well_formed_packets(version, sizes_are_published, spilling):
    script = f"""
        mock.mock_amd_set_card(0, {version}, 1)
        if {sizes_are_published}:
            mock.mock_amd_publish_save_sizes()
        mock.mock_amd_set_groups(NO_GROUPS)
        x = Tensor(VALUES).realize()
        for _ in range(4):
            three_kernels(x)
        equal(x.numpy(), VALUES)
        assert count("compute dispatches") == 12 and count("compute calls") > 0
        square = Tensor(np.ones((512, 512), np.float32))
        (square @ square).numpy()
        assert count("most scratch bytes") > 0, "no kernel spilled"

        mock.mock_amd_set_groups(0)
        assert "well formed, but the mock executes only gfx11" in failure((x + 1).numpy)
    """
    run(script, **spilling)


def test_a_processors_own_graphics_get_no_number():
    run(f"""
        mock.mock_amd_set_card(0, {GFX1036}, 1)
        mock.mock_amd_set_card(1, {GFX1102}, 1)
        assert Device.canonicalize("MOCK+AMD:HIP:gfx1102") == "MOCK+AMD:HIP"
        equal((Tensor(VALUES) + 1).numpy(), VALUES + 1)
    """)


def test_a_card_that_cannot_be_used_says_why_and_what_to_do():
    script = f"""
        reason = lambda: failure(lambda: Device.canonicalize("MOCK+AMD"))
        mock.mock_amd_set_open_error(errno.ENOENT)
        assert "/dev/kfd was not found" in reason() and "amdgpu" in reason()
        mock.mock_amd_set_open_error(errno.EACCES)
        assert "usermod -aG render" in reason()
        mock.mock_amd_set_open_error(0)
        mock.mock_amd_set_card_count(0)
        assert "offers no card" in reason()
        mock.mock_amd_set_card_count(1)
        mock.mock_amd_set_card(0, {GFX1036}, 1)
        assert "no code for gfx1036" in reason()
        mock.mock_amd_set_card(0, {GFX942}, 8)
        assert "8 XCCs" in reason() and "CPX" in reason()
    """
    run(script, GRADINE_DEV="CPU")


def test_the_real_device_needs_the_kernels_driver():
    script = """
        if os.path.exists("/dev/kfd"):
            assert not Device.DEFAULT.startswith("MOCK")
        else:
            assert "/dev/kfd was not found" in failure(lambda: Device.canonicalize("AMD"))
            assert "AMD" not in Device.DEFAULT
    """
    run(script, GRADINE_DEV="")


def test_names_leave_out_the_defaults():
    names = ["mock+amd:0", "mock+amd:hip:gfx1100", "mock+amd:hip:2"]
    assert [Device.canonicalize(name) for name in names] == ["MOCK+AMD", "MOCK+AMD:HIP", "MOCK+AMD:2:HIP"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("AMD:PTX", "no renderer 'PTX'"),
        ("AMD:LLVM:sm_80", "no architecture 'SM_80'"),
        ("MOCK+AMD:8", "the cards are 0 to 7"),
        ("MOCK+AMD:LLVM:gfx1201", "is a gfx1100, and cannot run code for gfx1201"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message):
    with pytest.raises(ValueError, match=message):
        Device.canonicalize(name)


@functools.cache
def losses(device):
    """Of a net that learns which quarter of an image is the brightest."""
    generator = np.random.default_rng(0)
    labels = generator.integers(0, 4, (12, 16), np.int32)
    images = generator.normal(0, 0.3, (12, 16, 1, 8, 8)) + np.kron(
        np.eye(4)[labels].reshape(12, 16, 1, 2, 2), np.ones((4, 4))
    )
    with Context(DEV=device), Tensor.train():
        shapes = [(4, 1, 3, 3), (8, 4, 3, 3), (32, 4)]
        weights = [Tensor(generator.normal(0, 0.2, shape).astype(np.float32), requires_grad=True) for shape in shapes]
        optimizer = nn.optim.SGD(weights, lr=0.1, momentum=0.5)

        @TinyJit
        def step(x, y):
            optimizer.zero_grad()
            for kernel in weights[:2]:
                x = x.conv2d(kernel, padding=1).relu().max_pool2d()
            loss = (x.flatten(1) @ weights[2]).sparse_categorical_crossentropy(y).backward()
            optimizer.step()
            return loss

        return [step(Tensor(x.astype(np.float32)), Tensor(y)).item() for x, y in zip(images, labels)]


@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_convolutional_net_trains_as_on_the_cpu(renderer):
    want = losses("CPU")
    assert want[-1] < want[0] / 2
    assert_allclose(losses(f"MOCK+AMD:{renderer}"), want, rtol=1e-3)
