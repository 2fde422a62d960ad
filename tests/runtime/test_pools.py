import threading
import time
import weakref
from concurrent.futures import wait

from apscheduler.schedulers.background import BackgroundScheduler

from gitsync.runtime.pools import FairPool, Gate
from gitsync.runtime.queue import Job, Timer
from tests.support.waiting import eventually


def test_a_job_runs_however_many_hang_before_it():
    pool, release = FairPool(2, "test", patience=0.02), threading.Event()
    hung = [pool.submit(release.wait) for _ in range(20)]
    assert pool.submit(lambda: "ran").result(timeout=45) == "ran"
    assert not any(job.done() for job in hung)
    release.set()


def test_a_crowd_of_jobs_that_slow_each_other_down_gets_few_threads_and_leaves_none():
    pool, server, threads = FairPool(8, "crowd", patience=0.1), threading.Lock(), []

    def work():
        threads.append(sum(thread.name == "crowd" for thread in threading.enumerate()))
        with server:
            time.sleep(0.004)

    wait([pool.submit(work) for _ in range(500)])
    assert len(threads) == 500
    assert max(threads) < 100
    eventually(lambda: not any(thread.name.startswith("crowd") for thread in threading.enumerate()))


def test_a_closed_gate_tells_when_its_last_job_has_ended_and_lets_no_other_in():
    gate, pool, runs = Gate(), FairPool(1, "test", patience=60), []
    release, emptied = threading.Event(), threading.Event()
    job = Job(gate.before(pool), lambda: runs.append(release.wait()))
    job.request()
    eventually(lambda: not job.idle.is_set())
    job.request()
    gate.close(emptied.set)
    assert not emptied.is_set()
    release.set()
    assert emptied.wait(45)
    pool.submit(lambda: None).result(timeout=45)
    assert runs == [True]


def test_a_timer_that_is_far_off_keeps_nothing_alive():
    scheduler, target = BackgroundScheduler(), threading.Event()
    Timer(scheduler, target.set).within(3600)
    reference = weakref.ref(target)
    del target
    assert (len(scheduler.get_jobs()), reference()) == (1, None)
