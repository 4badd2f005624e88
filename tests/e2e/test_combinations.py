"""Random rules under random reloads, worker faults, rotations and a full disk, against a model.

GPUCAP_COMBINATIONS=N runs N seeds, each three times as long as the usual two.
"""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import combinations, lists, packets, pcap, recordings
from support.combinations import CAPTURES, POISONS, PORT
from support.flows import BAD
from support.programs import dropped

LONG = int(os.environ.get("GPUCAP_COMBINATIONS", 0))
STEP_PACKETS = 300


class Trial:
    """A daemon and all that has been done to it. The capture "witness" gets every packet, with a
    comment that tells which generation judged it."""

    def __init__(self, service, source, sink, disk, seed):
        self.service, self.source, self.sink, self.disk = service, source, sink, disk
        self.rng = random.Random(seed)
        self.sent, self.forwarded = [], []
        self.poisons = {}  # by the packet's number, the rule whose kernel it crashes
        self.aside = set()
        self.ballast = None
        self.paths = dict(plain=service.folder / "plain.pcap",
                          packed=service.folder / "packed.pcapng.zst",
                          small=disk.path / "small.pcapng")
        self.keep_days = dict.fromkeys(CAPTURES, 1)
        self.generations = {1: combinations.vary(self.rng, [])}
        lists.write(service.folder / "strings", [BAD.decode()])
        lists.write(service.folder / "addresses", [combinations.LISTED_HOST])
        service.start(source, sink, **self.settings(1, self.generations[1]))
        service.wait_for_link(PORT)

    def settings(self, generation, rules):
        captures = [dict(name=name, path=self.paths[name], rotate_size="256K",
                         keep_time=f"{self.keep_days[name]}d") for name in CAPTURES]
        return dict(
            history_buffer="128M", filter_timeout="20s",
            captures=[*captures, dict(name="witness", path="witness.pcapng", rotate_size="1G",
                                      comments=True)],
            rules=[*(rule.settings(self.service.folder) for rule in rules),
                   dict(name=str(generation), to=["witness"]),
                   dict(name="none", match="tcp", to=[PORT])])

    def make(self, count, poison=0):
        """New flows keep coming, and old ones fall silent."""
        first = len(self.sent)
        self.sent += [combinations.make_packet(self.rng, number,
                                               number // 20 + self.rng.randrange(40), poison)
                      for number in range(first, first + count)]
        return [each.frame for each in self.sent[first:]]

    def settle(self):
        stats = self.service.wait_for_stats(
            lambda stats: stats["destinations"]["witness"]["sent"] == len(self.sent), "the packets")
        port = stats["destinations"][PORT]
        if count := port["sent"] + port["queued"] - len(self.forwarded):
            self.forwarded += self.sink.receive(count)

    def amid_traffic(self, action, gap_us=500):
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self.source.send, self.make(STEP_PACKETS), gap_us)
            action()
            sending.result()
        self.settle()

    def reload(self):
        generation = len(self.generations) + 1
        rules = combinations.vary(self.rng, self.generations[generation - 1])
        self.keep_days[self.rng.choice(CAPTURES)] += self.rng.randrange(2)

        def load():
            answer = self.service.try_reload(**self.settings(generation, rules))
            assert answer["ok"] or (self.ballast and "No space left" in answer["error"]), answer
            if answer["ok"]:
                self.generations[generation] = rules
                self.aside.clear()

        self.amid_traffic(load, gap_us=3000)

    def kill_worker(self):
        worker, _ = self.service.workers()
        self.amid_traffic(lambda: os.kill(worker, signal.SIGKILL))

    def crash_kernel(self):
        """The packet comes alone, since its whole block goes unjudged."""
        names = [rule.name for rule in self.generations[len(self.generations)]
                 if rule.function and rule.name not in self.aside]
        if names:
            name = self.poisons[len(self.sent)] = self.rng.choice(names)
            self.aside.add(name)
            self.source.send(self.make(1, POISONS[name]))
            self.settle()
        self.amid_traffic(lambda: None)

    def rotate(self):
        self.amid_traffic(lambda: self.service.ctl("rotate", status=(0, 1) if self.ballast else 0))

    def fill_or_free_disk(self):
        def change():
            self.ballast = self.ballast.unlink() if self.ballast else self.disk.fill()

        self.amid_traffic(change)

    def run(self, laps):
        steps = [*[self.reload] * 4, self.kill_worker, self.crash_kernel, self.rotate,
                 *[self.fill_or_free_disk] * 2] * laps
        self.rng.shuffle(steps)
        self.amid_traffic(lambda: None)
        for step in [*steps, self.rotate]:
            step()
        return self.service.stop(status=(0, 1)).stats

    def model(self):
        model = combinations.Model(self.generations)
        files = map(recordings.read, recordings.files(self.service.folder, "witness-*"))
        witnessed = [pair for file in files for pair in zip(file.records, file.packets)]
        pcap.assert_same([record.data for record, _ in witnessed],
                         [each.frame for each in self.sent])
        for number, (record, packet) in enumerate(witnessed):
            model.move_to(int("".join(filter(str.isdigit, packet.comment))))
            model.aside |= {self.poisons[number]} if number in self.poisons else set()
            model.take(number, self.sent[number], record.time_ns)
        return model

    def frames(self, name):
        if name == PORT:
            return self.forwarded
        files = self.paths[name].parent.glob(f"{name}-*")
        return recordings.frames(sorted(files, key=lambda path: path.name.rpartition("_")[2]))


def check_destination(name, frames, expected, counts, late):
    numbers = list(map(packets.number_of, frames))
    prompt = [number for number in numbers if number not in late]
    assert prompt == sorted(prompt) and len(set(numbers)) == len(numbers), name
    assert not [number for number, frame in zip(numbers, frames)
                if number not in expected or frame not in expected[number].frames], name
    absent = [expected[number] for number in expected.keys() - set(numbers)]
    assert sum(each.is_due for each in absent) <= dropped(counts) <= len(absent), name
    assert (counts["sent"], counts["queued"]) == (len(frames), 0), name
    assert dropped(counts) == (counts["dropped"]["disk_full"] if name == "small" else 0), name


@pytest.mark.races
@pytest.mark.parametrize("seed", range(1, 1 + (LONG or 2)))
def test_every_packet_is_where_it_is_due_or_is_counted(service, memif, second_memif, disk, backend,
                                                       seed):
    trial = Trial(service, memif, second_memif, disk("tmpfs", 32), seed)
    stats = trial.run(laps=3 if LONG else 1)
    model = trial.model()
    assert (stats["received"], dropped(stats)) == (len(trial.sent), 0)
    for name, expected in model.expected.items():
        check_destination(name, trial.frames(name), expected, stats["destinations"][name],
                          model.replayed if name == PORT else ())
    for name in set(stats["rules"]) & set(POISONS):
        keys = ("flows", "cut_off", "unjudged")
        assert [stats["rules"][name][key] for key in keys] == [
            model.counts[name][key] for key in keys], name
    assert stats["worker_faults"] and len(trial.generations) > 1
